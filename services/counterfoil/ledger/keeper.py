"""Follows the authority's partition, and appends to it. It needs no owner: the conditional append orders writers."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from counterfoil.clock import Clock
from counterfoil.keys import Keys
from counterfoil.log import seals
from counterfoil.log.port import Log, LogUnavailable
from counterfoil_events.aggregates import Aggregate
from counterfoil_events.authority import Authority
from counterfoil_events.commands import AuthorityCommand, Caller
from counterfoil_events.event import FORMAT, decode, encode
from counterfoil_events.identity import AUTHORITY
from counterfoil_events.ledger_events import LedgerCreated
from counterfoil_events.rules.access import must_be_admin
from counterfoil_events.rules.administering import administer

MAX_TRIES = 20
POLL_SECONDS = 1.0


async def create_ledger(log: Log, secret: str, partitions: int, clock: Clock) -> LedgerCreated:
    """Of two that start at once on an empty log, one wins, and both go on with that one's record."""
    ledger = secrets.token_hex(8)
    keys = Keys(secret, ledger)
    facts: dict[str, Any] = {"ledger": ledger, "format": FORMAT, "partitions": partitions, "public_key": keys.public}
    first = LedgerCreated(originator_id="authority", originator_version=1, timestamp=clock.now(), **facts)
    with suppress(seals.Void):
        await seals.append(log, AUTHORITY, seals.seal(keys.signing, ledger, AUTHORITY, 0, [encode(first, ledger)]))
    created = await seals.first_record(log)
    assert created
    return created


class Keeper:
    def __init__(self, log: Log, ledger: LedgerCreated, keys: Keys, clock: Clock) -> None:
        self.log, self.ledger, self.keys, self.clock = log, ledger, keys, clock
        self._aggregate = Aggregate.of(Authority())
        self.state = self._aggregate.state
        """Only ever what is durable."""
        self._reader = seals.Reader(ledger, AUTHORITY, 0)
        self._turn = asyncio.Lock()
        self._readings = 0
        self.heard_at = clock.monotonic()
        """When the log last answered."""

    async def catch_up(self) -> None:
        """Callers who wait together share one reading, as long as it began after they asked."""
        asked = self._readings
        async with self._turn:
            if self._readings < asked + 2:
                await self._read()
                self._readings, self.heard_at = self._readings + 1, self.clock.monotonic()

    async def _read(self) -> None:
        async for batch in self._reader.catch_up(self.log):
            self._apply(batch)

    def _apply(self, batch: seals.Batch) -> None:
        for value in batch.values:
            decode(value).mutate(self._aggregate)

    async def follow(self) -> None:
        """A change reaches the partitions by command. This is for one whose maker died before it could send that."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(LogUnavailable):
                await self.catch_up()

    async def change(self, command: AuthorityCommand, caller: Caller | None, name: str | None = None) -> int:
        """Returns a revision at which the change holds."""
        name = name or secrets.token_hex(8)
        async with self._turn:
            for _ in range(MAX_TRIES):
                await self._read()
                if caller:
                    must_be_admin(self.state.identify(caller))
                if name in self.state.commands:
                    return self.state.revision
                change = administer(self.state, command, 1 + secrets.randbits(48))
                if change is None:
                    return self.state.revision
                kind, fields = change
                stamp = {"originator_version": self.state.revision + 1, "timestamp": self.clock.now(), "command": name}
                event = kind(originator_id=self.state.id, by=caller.name if caller else None, **stamp | fields)
                offset, values = self._reader.seen, [encode(event, self.ledger.ledger)]
                batch = seals.seal(self.keys.signing, self.ledger.ledger, AUTHORITY, offset, values)
                try:
                    await seals.append(self.log, AUTHORITY, batch)
                except seals.Void as void:
                    if void.landed < void.expected:
                        raise LogUnavailable("the log came back shorter; start this service again") from None
                else:
                    self._apply(self._reader.feed([(offset, values[0], batch.seal)])[0])
                    return self.state.revision
        raise LogUnavailable("others keep writing to the authority's partition")
