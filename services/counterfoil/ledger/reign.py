"""One owner's time with a partition: decide, append, and only then send and answer.

Decisions go on while a batch is in flight, and share the next append. If a batch lands elsewhere or its fate is
unknown, the reign ends with nothing sent and nothing answered.
"""

import asyncio
import logging
import sqlite3
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from eventsourcing.persistence import PersistenceError

from counterfoil.dispatcher.dispatcher import Deliver
from counterfoil.ledger import handling
from counterfoil.ledger.answers import Answer, Job, NoAnswer
from counterfoil.ledger.book import Book
from counterfoil.ledger.cache import Draft
from counterfoil.ledger.desk import Desk
from counterfoil.ledger.site import Site
from counterfoil.log import seals
from counterfoil_events import ledger_events as ev
from counterfoil_events.commands import Advance, ReportCall, ReportPreconditions, Request
from counterfoil_events.effects import Effect, Send
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import calls, claiming
from counterfoil_events.values import Outcome

logger = logging.getLogger("counterfoil")
FULL_DRAFT_BYTES = 512 * 1024
ADVANCES_PER_BATCH = 500
CHECKPOINT_SECONDS = 1.0
ADVANCE = Advance()


class Staged(NamedTuple):
    offset: int
    draft: Draft
    effects: list[tuple[Effect, float]]
    answers: list[tuple[Job, Answer]]


class Broken(Exception):
    """A decision raised, so the book can no longer be trusted."""


class Reign:
    def __init__(self, site: Site, partition: int, book: Book, deliver: Deliver) -> None:
        self._site, self._partition, self._book, self._deliver = site, partition, book, deliver
        self._stirred = asyncio.Event()
        self._staged: deque[Staged] = deque()
        self._broken = False
        self.over = False
        self.desk = Desk(book, site.authority.state, site.clock, site.ticket, self._stirred.set)

    def begin(self, dead_owner: str | None, unsent: list[tuple[Send, float]]) -> None:
        """A dead owner's claims become unknown. Our own that landed after all can still be sent, if in time."""
        desk = self.desk
        handling.follow_authority(desk)
        for send, decided_at in unsent:
            action = desk.action(send.action)
            if action.calling and action.claims[-1].ticket == send.ticket and not action.claims[-1].overdue:
                desk.effects.append((send, decided_at))
        for action in list(self._book.open.values()):
            step = desk.step()
            if action.calling:
                tool = step.frozen_tool(action)
                reader = tool and claiming.reader(step.authority, action, tool)
                try:
                    locks = claiming.locks(action, reader) if reader else []
                except Refusal:
                    locks = []
                desk.turns.take(action.id, action.proposal.tool, locks, force=True)
                if dead_owner and (action.claims[-1].ticket or "").startswith(f"{dead_owner}:"):
                    calls.lose(step, action, "its sender died or lost the partition")
                    desk.finish(step, action, 0)
                    self._stage_if_full()
            desk.wake(action.id)
        self._stirred.set()

    def submit(self, request: Request) -> asyncio.Future[Answer]:
        job = Job(request)
        self._handle(request, job)
        return job.answer

    def leave(self) -> None:
        self.over = True
        self._stage()
        self._book.note(ev.PartitionLeft, self._site.clock.now())
        self._stirred.set()

    def _handle(self, request: Request, job: Job | None) -> None:
        try:
            handling.handle(self.desk, request, job)
        except Exception:
            logger.exception("%s for %s broke its decision", type(request.command).__name__, request.subject)
            self.over = self._broken = True
            if job:
                job.answer.set_result(Answer(refusal=("internal", "the ledger could not decide this command")))
        self._stage_if_full()
        self._stirred.set()

    def _stage_if_full(self) -> None:
        if self._book.draft.size > FULL_DRAFT_BYTES:
            self._stage()

    def _stage(self) -> None:
        desk, draft = self.desk, self._book.cut()
        if draft.values or desk.effects or desk.answers:
            self._staged.append(Staged(self._book.offset - len(draft.values), draft, desk.effects, desk.answers))
            desk.effects, desk.answers = [], []

    async def run(self) -> None:
        """Returns once the partition has been left in good order."""
        ticking = asyncio.create_task(self._tick())
        try:
            while True:
                await self._stirred.wait()
                self._stirred.clear()
                for _ in range(min(len(self.desk.due), ADVANCES_PER_BATCH)):
                    if not self.over:
                        self._handle(Request(ADVANCE, self.desk.due.popleft()), None)
                if self._broken:
                    raise Broken
                self._stage()
                while self._staged and not self._broken:
                    await self._write(self._staged[0])
                    self._staged.popleft()
                if self.over and not self._broken and not self._book.draft.values:
                    return
                await asyncio.sleep(0)
        finally:
            ticking.cancel()
            self.over = True

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(CHECKPOINT_SECONDS)
            # It is tried again, and `commit` raises if it goes on failing.
            with suppress(PersistenceError, sqlite3.Error):
                self._book.checkpoint()
            if not self.over and self._book.standing.revision != self.desk.authority.revision:
                handling.follow_authority(self.desk)
                self._stirred.set()

    async def _write(self, staged: Staged) -> None:
        site, values = self._site, staged.draft.values
        if values:
            batch = seals.seal(site.keys.signing, site.ledger.ledger, self._partition, staged.offset, values)
            await seals.append(site.log, self._partition, batch)
        elif any(not (answer.action and answer.action.outcome is Outcome.EXECUTED) for _, answer in staged.answers):
            # With nothing to append, only this tells a deposed owner that its "not executed" may be stale.
            end = await site.log.end(self._partition)
            if end != staged.offset:
                raise seals.Void(staged.offset, end)
        effects, staged.effects[:] = list(staged.effects), []
        for effect, decided_at in effects:
            site.dispatcher.start(effect, decided_at, partial(self._report, effect))
        for job, answer in staged.answers:
            answer.position = staged.offset + len(values)
            if not job.answer.done():
                job.answer.set_result(answer)
        if values:
            self._book.commit(batch)
            self._book.witness()

    async def _report(self, effect: Effect, request: Request) -> None:
        """Evidence outlives the reign. A precondition's reading does not, because its lock went with it."""
        if type(request.command) is not ReportCall:
            self.desk.errand_ended(effect)
        if type(request.command) is not ReportPreconditions:
            await self._deliver(request)
        elif not self.over:
            self._handle(request, None)

    def end(self) -> list[tuple[Send, float]]:
        """Turns every caller away, and returns the calls that were claimed and never begun."""
        self.over = True
        for job in [*self.desk.clear(), *(job for staged in self._staged for job, _ in staged.answers)]:
            if not job.answer.done():
                job.answer.set_exception(NoAnswer())
        effects = [effect for staged in self._staged for effect in staged.effects] + self.desk.effects
        return [(effect, decided_at) for effect, decided_at in effects if isinstance(effect, Send)]
