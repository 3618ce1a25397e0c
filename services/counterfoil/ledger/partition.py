"""Takes a partition over when it is assigned here, and keeps its cache warm when it is not.

Assignment only says who should try. Safety rests on the seals.
"""

import asyncio
import logging
from contextlib import suppress

from eventsourcing.persistence import OperationalError

from counterfoil.clock import within
from counterfoil.dispatcher.dispatcher import Deliver
from counterfoil.ledger.answers import Answer, NoAnswer
from counterfoil.ledger.book import Book
from counterfoil.ledger.reign import Broken, Reign
from counterfoil.ledger.site import Site
from counterfoil.log import seals
from counterfoil.log.port import LogUnavailable
from counterfoil_events import ledger_events as ev
from counterfoil_events.commands import Request
from counterfoil_events.effects import Send

logger = logging.getLogger("counterfoil")
RETRY_SECONDS = 0.25
STANDBY_SECONDS = 2.0
YIELD_SECONDS = 2.0  # time for the group to tell us that the rival who took over is the rightful owner


class Partition:
    def __init__(self, site: Site, number: int, deliver: Deliver) -> None:
        self._site, self.number, self._deliver = site, number, deliver
        self._cache = site.open_cache(number)
        self.assigned = False
        self.reign: Reign | None = None
        self.failure: str | None = None
        """Why the log cannot be reached, for as long as it cannot."""
        self._claiming = True
        self._changed = asyncio.Event()
        self._reigning = asyncio.Event()
        self._vacant = asyncio.Event()
        self._vacant.set()
        self._unsent: list[tuple[Send, float]] = []
        self._verified = False
        self._deposed = False

    def assign(self) -> None:
        self.assigned, self._deposed = True, False
        self._changed.set()

    async def revoke(self) -> None:
        self.assigned = False
        if self.reign and not self.reign.over:
            self.reign.leave()
        await self._vacant.wait()

    def stop_claiming(self) -> None:
        self._claiming = False
        if self.reign:
            self.reign.desk.claiming = False

    @property
    def serving(self) -> bool:
        return self._reigning.is_set()

    async def ask(self, request: Request) -> Answer:
        if self.reign is None or self.reign.over:
            with suppress(TimeoutError):
                await within(self._reigning.wait(), RETRY_SECONDS)
            if self.reign is None or self.reign.over:
                raise NoAnswer(self.failure)
        return await self.reign.submit(request)

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._turn()
                except seals.Void as void:
                    logger.warning("partition %d: %s; reading the gap", self.number, void)
                    self._verified = False
                except (LogUnavailable, Broken, OperationalError) as error:  # the last is the cache on a full disk
                    if not self.failure:
                        logger.warning("partition %d is waiting for the log: %s", self.number, error)
                    self.failure, self._verified = str(error), False
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._cache.close()

    async def _turn(self) -> None:
        if not self.assigned:
            self._changed.clear()
            try:
                await within(self._changed.wait(), STANDBY_SECONDS)
            except TimeoutError:
                if await self._site.log.end(self.number) != self._cache.end:
                    await self._read()
            return
        book = await self._read()
        previous = book.standing.owner
        if self._deposed and previous != self._site.name:
            self._deposed = False
            await asyncio.sleep(YIELD_SECONDS)
        elif self.assigned:
            await self._take_over(book)
            await self._rule(book, None if previous == self._site.name else previous)

    async def _read(self) -> Book:
        site, cache = self._site, self._cache
        end, seal = cache.reached
        if not self._verified and not await seals.still_holds(site.log, self.number, end, seal):
            cache.clear(lost=f"the log once reached offset {end}, and no longer holds what was there")
        self._verified = True
        book = Book(cache, site.ledger.ledger, self.number)
        reader = seals.Reader(site.ledger, self.number, cache.end)
        async for batch in reader.catch_up(site.log):
            book.replay(batch)
        book.checkpoint()
        book.offset = reader.seen
        return book

    async def _take_over(self, book: Book) -> None:
        """Once this lands, every earlier owner's next batch is void. The authority is read after the partition."""
        site, offset = self._site, book.offset
        await site.authority.catch_up()
        book.note(ev.PartitionTaken, site.clock.now(), owner=site.name, void_records=offset - book.end)
        lost = self._cache.marked("lost")
        if book.standing.revision > site.authority.state.revision:
            lost = f"it had applied revision {book.standing.revision}, which the authority no longer has"
        if lost:
            logger.error("partition %d came back shorter, and claims nothing until resumed: %s", self.number, lost)
            book.note(ev.LogShortened, site.clock.now(), detail=lost)
            book.draft.marks["lost"] = ""
        batch = seals.seal(site.keys.signing, site.ledger.ledger, self.number, offset, book.cut().values)
        await seals.append(site.log, self.number, batch)
        book.commit(batch)
        book.checkpoint()
        self.failure = None

    async def _rule(self, book: Book, dead_owner: str | None) -> None:
        self.reign = reign = Reign(self._site, self.number, book, self._deliver)
        reign.desk.claiming = self._claiming
        self._vacant.clear()
        try:
            unsent, self._unsent = self._unsent, []
            reign.begin(dead_owner, unsent)
            self._reigning.set()
            if not self.assigned:
                reign.leave()
            self._deposed = True
            await reign.run()
            self._deposed = False
        finally:
            self._reigning.clear()
            self._vacant.set()
            self._unsent = reign.end()
            self.reign = None
            book.checkpoint()
