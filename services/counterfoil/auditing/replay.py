"""Reads a log from its start, and decides every transition again under the authority of that moment."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from counterfoil.auditing.bench import Bench
from counterfoil.ledger.book import Book
from counterfoil.ledger.cache import Cache
from counterfoil.log import seals
from counterfoil.log.port import Log
from counterfoil_events import action_events as ev
from counterfoil_events.authority import Authority
from counterfoil_events.event import Event, UnknownEvent, decode
from counterfoil_events.identity import AUTHORITY, partition_of
from counterfoil_events.ledger_events import (
    AuthorityEvent,
    CallsListed,
    LedgerCreated,
    LogResumed,
    LogShortened,
    ReviewRecorded,
    RevisionApplied,
)
from counterfoil_events.policy import ADMIN, AUDITOR
from counterfoil_events.rules.administering import order_of
from counterfoil_events.rules.reviewing import open_calls

MAX_NAMED = 1000  # all are counted


class Unlawful(NamedTuple):
    partition: int
    offset: int
    action: str
    event: str
    reason: str


class Unsigned(NamedTuple):
    """Records that are missing, or that the ledger never signed."""

    partition: int
    first_offset: int
    last_offset: int


@dataclass
class Findings:
    ledger: str
    public_key: str
    events: int = 0
    actions: int = 0
    unlawful_count: int = 0
    unlawful: list[Unlawful] = field(default_factory=list)
    void_records: int = 0
    unsigned_records: int = 0
    unsigned: list[Unsigned] = field(default_factory=list)
    on_trust: Counter[str] = field(default_factory=Counter)
    gaps: list[str] = field(default_factory=list)


class Replay:
    def __init__(self, log: Log, ledger: LedgerCreated, until: datetime | None = None) -> None:
        self._log, self._ledger, self._until = log, ledger, until
        self.findings = Findings(ledger.ledger, ledger.public_key)
        self.on_batch: Callable[[int, seals.Batch, list[Event]], None] = lambda *_: None
        self.broken: set[str] = set()
        """Actions with an event that cannot follow those before it."""
        self._changes: list[AuthorityEvent] = []

    async def ends(self) -> list[int]:
        """The authority's is read last, so that it has every revision that a partition has applied."""
        return [await self._log.end(number) for number in reversed(range(self._ledger.partitions))][::-1]

    async def run(self, ends: list[int]) -> Findings:
        authority = Authority()
        async for batch, events in self._batches(AUTHORITY, ends[AUTHORITY]):
            for offset, event in enumerate(events, batch.offset):
                self._judge_change(authority, offset, event)
        for number in range(1, self._ledger.partitions):
            with closing(Cache("", self._ledger.ledger)) as cache:  # SQLite's name for a file that nobody else sees
                bench = Bench(Book(cache, self._ledger.ledger, number), Authority(), self.broken)
                async for batch, events in self._batches(number, ends[number]):
                    self._judge_batch(bench, number, batch, events)
        return self.findings

    def _judge_change(self, authority: Authority, offset: int, event: Event) -> None:
        if not isinstance(event, AuthorityEvent) or event.originator_version != authority.revision + 1:
            return self._name(AUTHORITY, offset, event, f"it does not follow revision {authority.revision}")
        maker = authority.actors.get(event.by or "")
        if event.by is None:
            in_time = self._until is None or event.timestamp <= self._until
            self.findings.on_trust["changes made with the ledger's secret, not an admin's token"] += in_time
        elif not (maker and maker.token_serial and ADMIN in maker.grants):
            self._name(AUTHORITY, offset, event, f"{event.by} was not an admin")
        try:
            authority.evolve(event)
        except KeyError as missing:
            self._name(AUTHORITY, offset, event, f"there was no {missing}")
        return self._changes.append(event)

    def _judge_batch(self, bench: Bench, number: int, batch: seals.Batch, events: list[Event]) -> None:
        bench.open(batch, events)
        while bench.at < len(events):
            event, offset = events[bench.at], batch.offset + bench.at
            if isinstance(event, ev.ActionEvent):
                reason = bench.judge()
                if (
                    event.originator_version == 1
                    and partition_of(event.originator_id, self._ledger.partitions) != number
                ):
                    reason = "its action belongs in another partition"
            else:
                reason = self._follow(bench.authority, number, event) or _judge_record(bench, event)
                bench.enter()
            if reason:
                self._name(number, offset, event, reason)
        bench.book.close_batch(batch)
        for event in events:
            self.findings.actions += event.originator_version == 1 and isinstance(event, ev.ActionEvent)
            if type(event) in SAID_BY and (what := SAID_BY[type(event)](event)):
                self.findings.on_trust[what] += 1

    def _follow(self, authority: Authority, number: int, event: Event) -> str | None:
        if isinstance(event, LogShortened):
            self.findings.gaps.append(f"partition {number} came back shorter at {event.timestamp:%c}: {event.detail}")
        elif isinstance(event, LogResumed) and ADMIN not in getattr(authority.actors.get(event.by), "grants", ()):
            return f"{event.by} was not an admin"
        elif isinstance(event, RevisionApplied):
            if event.revision < authority.revision and not self.findings.gaps:
                return f"it goes back from revision {authority.revision}"
            for change in self._changes[authority.revision : event.revision]:
                try:
                    authority.evolve(change)
                except KeyError:
                    continue
            if event.revision > len(self._changes):
                return f"the authority has no revision {event.revision}"
        return None

    def _name(self, partition: int, offset: int, event: Event, reason: str) -> None:
        self.findings.unlawful_count += 1
        if len(self.findings.unlawful) < MAX_NAMED:
            self.findings.unlawful.append(Unlawful(partition, offset, event.originator_id, event.type, reason))

    async def _batches(self, number: int, end: int) -> AsyncIterator[tuple[seals.Batch, list[Event]]]:
        reader, counted = seals.Reader(self._ledger, number, 0), 0
        async with aclosing(self._log.read(number, 0, end)) as chunks:
            async for records in chunks:
                for batch in reader.feed(records):
                    events = _decoded(number, batch)
                    cut = _cut(events, self._until)
                    if counted < batch.offset:
                        await self._count_void(reader, counted, batch.offset)
                    counted, kept = batch.end, batch._replace(values=batch.values[:cut])
                    self.findings.events += cut
                    if cut or number == AUTHORITY:
                        yield (batch, events) if number == AUTHORITY else (kept, events[:cut])
                    if cut:
                        self.on_batch(number, kept, events[:cut])
                    if cut < len(events) and number != AUTHORITY:
                        return
        if counted < end:
            await self._count_void(reader, counted, end)

    async def _count_void(self, reader: seals.Reader, start: int, end: int) -> None:
        """A batch that is signed and void came from a deposed writer, or is a copy. That is harmless, and usual."""
        self.findings.void_records += end - start
        run: list[bytes] = []
        unjudged = start
        async with aclosing(self._log.read(reader.partition, start, end)) as chunks:
            async for records in chunks:
                for offset, value, mark in records:
                    run.append(value)
                    if mark or len(run) > 2 * MAX_BATCH_RECORDS:
                        signed = reader.signed(run, mark or b"")
                        self._unsigned(reader.partition, unjudged, offset + 1 - (len(signed.values) if signed else 0))
                        run, unjudged = [], offset + 1
        self._unsigned(reader.partition, unjudged, end)

    def _unsigned(self, partition: int, start: int, end: int) -> None:
        self.findings.unsigned_records += end - start
        if start < end and len(self.findings.unsigned) < MAX_NAMED:
            self.findings.unsigned.append(Unsigned(partition, start, end - 1))


MAX_BATCH_RECORDS = 20_000
SAID_BY: dict[type[Event], Callable[..., str | None]] = {
    ev.ActionSettled: lambda event: "replies to calls" if event.source == "call" else None,
    ev.ActionReleased: lambda event: "replies to calls" if event.source == "call" else None,
    ev.ActionReconciled: lambda _: "answers to status queries",
    ev.StopAnswered: lambda _: "answers to cancels",
    ev.ActionClaimed: lambda event: event.versions and "readings of preconditions",
    ev.ActionApproved: lambda event: event.approver and "approvals, as coming from their approver's token",
    ev.ActionProposed: lambda _: "proposals, as coming from their proposer's token",
}


def _judge_record(bench: Bench, event: Event) -> str | None:
    if isinstance(event, ReviewRecorded):
        grants = getattr(bench.authority.actors.get(event.by), "grants", ())
        return None if ADMIN in grants or AUDITOR in grants else f"{event.by} was neither an auditor nor an admin"
    if isinstance(event, CallsListed) and not event.left_out:
        for revocation in bench.authority.revocations:
            if revocation.originator_version == event.revision:
                in_flight, unknown = open_calls(bench.book.open.values(), order_of(revocation))
                if hidden := {action.id for action in in_flight + unknown} - {*event.in_flight, *event.unknown}:
                    return f"it leaves out {min(hidden)}, which was in flight or unknown"
    return None


def _decoded(partition: int, batch: seals.Batch) -> list[Event]:
    try:
        return [decode(value) for value in batch.values]
    except (UnknownEvent, ValueError) as error:
        cause = error if isinstance(error, UnknownEvent) else "an event has a form that this version does not know"
        raise UnknownEvent(f"The replay stops at partition {partition}, offset {batch.offset}: {cause}.") from None


def _cut(events: list[Event], until: datetime | None) -> int:
    """How many of them had happened by then."""
    if until is None:
        return len(events)
    return next((index for index, event in enumerate(events) if event.timestamp > until), len(events))
