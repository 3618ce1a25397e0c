"""One projector: records in, documents and its position out, on either log."""

import asyncio
import logging
import sqlite3
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from counterfoil.clock import within
from counterfoil.log import seals
from counterfoil.log.port import Log, LogUnavailable, Record
from counterfoil_events.ledger_events import LedgerCreated
from counterfoil_projections.database import TablesUnavailable
from counterfoil_projections.feed import Entry, Feed, audience
from counterfoil_projections.folding import fold
from counterfoil_projections.outcomes import notice
from counterfoil_projections.tables import Overtaken, Position, Tables

logger = logging.getLogger("counterfoil")
Publish = Callable[[list[tuple[str, bytes]]], Awaitable[None]]  # each outcome, after its subject
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.005, 0.3
BUSY_RECORDS_PER_SECOND = 100
PAUSE_PER_WORK = 8  # for the projector that publishes, because agents wait for its outcomes


class Projector:
    def __init__(self, tables: Tables[Any], ledger: LedgerCreated, log: Log, publish: Publish | None = None) -> None:
        self.tables, self._ledger, self._log, self._publish = tables, ledger, log, publish
        self.partitions = range(1, ledger.partitions)
        self.readers: dict[int, seals.Reader] = {}
        self._positions: dict[int, Position] = {}
        self._published: dict[int, int] = {}
        self._taken, self._took, self._pause, self._paused_until = 0, 0.0, MIN_PAUSE_SECONDS, 0.0
        self._waits_for: str | None = None

    async def overtaken(self) -> bool:
        positions = await self.tables.run(self.tables.positions)
        return positions != self._positions

    def waits(self, error: Exception | None) -> None:
        """Says once why it cannot go on, and once that it can."""
        cause = error and (error.cause if isinstance(error, TablesUnavailable) else str(error))
        if cause and cause != self._waits_for:
            logger.warning("the %s projector is waiting: %s", self.tables.name, cause)
        elif self._waits_for and not cause:
            logger.info("the %s projector goes on", self.tables.name)
        self._waits_for = cause or None

    async def resume(self) -> None:
        """Goes on from what the tables hold, unless that came from another log or from records that are gone."""
        positions, ledger = await self.tables.run(lambda: (self.tables.positions(), self.tables.ledger()))
        checks = (seals.still_holds(self._log, number, at.offset, at.seal) for number, at in positions.items())
        if ledger not in (None, self._ledger.ledger) or not all(await asyncio.gather(*checks)):
            logger.warning("the %s tables do not match the log, so they are built again", self.tables.name)
            await self.tables.run(self.tables.clear)
            positions = {}
        if self._publish and isinstance(self.tables, Feed):
            self._published = await self._published_before(self.tables)
        self._positions = positions
        self.readers = {n: seals.Reader(self._ledger, n, positions.get(n, Position()).offset) for n in self.partitions}

    async def _published_before(self, feed: Feed) -> dict[int, int]:
        """Up to these offsets a rebuild is silent, unless other records stand there now."""
        for number, at in (await feed.run(feed.published)).items():
            if not await seals.still_holds(self._log, number, at.offset, at.seal):
                await feed.run(feed.forget_published, number)
        return {number: at.offset for number, at in (await feed.run(feed.published)).items()}

    async def take(self, records: dict[int, list[Record]]) -> None:
        """Outcomes are published before the position moves, so none is missed. After any error, `resume`."""
        was, now, began = self._positions, dict(self._positions), time.monotonic()
        batches: dict[int, list[seals.Batch]] = {}
        for number, some in records.items():
            reader, position = self.readers[number], was.get(number, Position())
            if some and some[0][0] < reader.seen:
                raise Overtaken
            batches[number] = reader.feed(some)
            for batch in batches[number][-1:]:
                position = Position(batch.end, batch.seal.decode())
            now[number] = position._replace(seen=reader.seen)
        await self.absorb(batches, was, now)
        self._positions = now
        self._taken += sum(map(len, records.values()))
        self._took += time.monotonic() - began

    async def absorb(
        self, batches: dict[int, list[seals.Batch]], was: dict[int, Position], now: dict[int, Position]
    ) -> None:
        values = [value for some in batches.values() for batch in some for value in batch.values]
        changed: dict[str, Any] = {}
        tables, ledger = self.tables, self._ledger.ledger
        folded = fold(tables, values, changed, was)
        if not isinstance(tables, Feed):
            await tables.run(deque, folded, 0)
            return await tables.run(tables.save, ledger, changed, was, now)
        entries: list[Entry] = []
        unsent: list[tuple[str, bytes]] = []
        places = [
            (number, reached)
            for number, some in batches.items()
            for batch in some
            for reached in range(batch.offset + 1, batch.end + 1)
        ]

        def gather_news() -> None:
            for index, event, standing in folded:
                if news := notice(event, standing):
                    (number, reached), encoded = places[index], news.encode(ledger)
                    entries.append(Entry(number, reached, encoded.decode(), *audience(event, standing)))
                    if reached > self._published.get(number, 0):
                        unsent.append((news.subject, encoded))

        await tables.run(gather_news)
        if self._publish and unsent:
            await self._publish(unsent)
        return await tables.run(tables.save, ledger, changed, was, now, tables.appending(entries))

    async def pause(self) -> None:
        """A batch costs nearly as much as a hundred records, so the pause grows while work keeps coming."""
        loop = asyncio.get_running_loop()
        busy = self._taken > BUSY_RECORDS_PER_SECOND * (loop.time() - self._paused_until + self._pause)
        longest = min(PAUSE_PER_WORK * self._took, MAX_PAUSE_SECONDS) if self._publish else MAX_PAUSE_SECONDS
        self._taken, self._took, self._pause = 0, 0.0, min(2 * self._pause, longest) if busy else MIN_PAUSE_SECONDS
        await asyncio.sleep(self._pause)
        self._paused_until = loop.time()

    async def catch_up(self) -> None:
        """To the log's present end, whoever else is writing the same tables."""
        while True:
            try:
                if not self.readers or await self.overtaken():
                    await self.resume()
                for number, reader in self.readers.items():
                    if reader.seen < (end := await self._log.end(number)):
                        async with aclosing(self._log.read(number, reader.seen, end)) as chunks:
                            async for records in chunks:
                                await self.take({number: records})
                return
            except (Overtaken, LogUnavailable) as error:
                self.readers = {}
                if isinstance(error, LogUnavailable):
                    raise

    async def follow(self, grown: asyncio.Event) -> None:
        """For a log in this process. It also looks each second, in case a rebuild was cut short."""
        while True:
            grown.clear()
            try:
                await self.catch_up()
                self.waits(None)
                await self.pause()
                await within(grown.wait(), 1)
            except TimeoutError:
                pass
            except (LogUnavailable, TablesUnavailable, sqlite3.OperationalError) as error:
                self.waits(error)
                self.readers = {}
                await asyncio.sleep(1)
            except Exception:
                logger.exception("the %s projector is stuck; `counterfoil rebuild` may mend it", self.tables.name)
                self.readers = {}
                await asyncio.sleep(5)
