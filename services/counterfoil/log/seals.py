"""The signed, conditional append.

A batch's seal signs its records and the place at which its writer expects them. A batch counts only if it sits
there. So a writer that was deposed, paused or duplicated voids only its own records, one without the key voids all
that it writes, and any reader can tell with the public key alone.
"""

from collections import deque
from collections.abc import AsyncGenerator, Collection, Iterable
from contextlib import aclosing
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from counterfoil.errors import SetupError
from counterfoil.log.port import Log, Record
from counterfoil_events.event import FORMAT, UnknownEvent, decode
from counterfoil_events.identity import AUTHORITY
from counterfoil_events.ledger_events import LedgerCreated

MAX_BATCH_BYTES = 5 * 2**20 - 2**16  # a full draft and the largest decision after it, with room to spare


class Void(Exception):
    """The batch landed at another offset than its seal names, so it does not count."""

    def __init__(self, expected: int, landed: int) -> None:
        super().__init__(f"a batch meant for offset {expected} landed at {landed}")
        self.expected, self.landed = expected, landed


class Batch(NamedTuple):
    offset: int
    values: list[bytes]
    seal: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.values)


def _signed(ledger: str, partition: int, offset: int, values: list[bytes]) -> bytes:
    content = sha256(b"\n".join(values)).hexdigest()
    return f"counterfoil batch {ledger} {partition} {offset} {len(values)} {content}".encode()


def seal(key: Ed25519PrivateKey, ledger: str, partition: int, offset: int, values: list[bytes]) -> Batch:
    signature = key.sign(_signed(ledger, partition, offset, values))
    return Batch(offset, values, f"{offset}:{len(values)}:{signature.hex()}".encode())


@lru_cache(maxsize=512)
def _verify(key: str, signature: str, message: bytes) -> None:
    """Readers in one process meet the same seals soon after each other. A failure raises, so it is not kept."""
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), message)


async def append(log: Log, partition: int, batch: Batch) -> None:
    landed = await log.append(partition, batch.values, batch.seal)
    if landed != batch.offset:
        raise Void(batch.offset, landed)


class Reader:
    """Takes one partition's records in order, and gives back the batches that count."""

    def __init__(self, ledger: LedgerCreated, partition: int, start: int) -> None:
        self._ledger, self.partition, self.seen = ledger.ledger, partition, start
        self._key = ledger.public_key
        self._unsealed: deque[bytes] = deque()
        self._unsealed_bytes = 0

    def feed(self, records: Iterable[Record]) -> list[Batch]:
        batches, unsealed = [], self._unsealed
        for offset, value, mark in records:
            if offset != self.seen:
                self._forget()
            self.seen = offset + 1
            unsealed.append(value)
            self._unsealed_bytes += len(value) + 8
            if mark and (batch := self.signed(unsealed, mark)) and batch.end == self.seen:
                batches.append(batch)
                self._forget()
            while self._unsealed_bytes > MAX_BATCH_BYTES:
                self._unsealed_bytes -= len(unsealed.popleft()) + 8
        return batches

    async def catch_up(self, log: Log) -> AsyncGenerator[Batch]:
        """To the log's present end."""
        end = await log.end(self.partition)
        if self.seen < end:
            async with aclosing(log.read(self.partition, self.seen, end)) as chunks:
                async for records in chunks:
                    for batch in self.feed(records):
                        yield batch
            self.seen = max(self.seen, end)

    def _forget(self) -> None:
        self._unsealed.clear()
        self._unsealed_bytes = 0

    def signed(self, latest: Collection[bytes], mark: bytes) -> Batch | None:
        """The batch that the ledger signed, if these records end in one, with the offset that it was meant for."""
        try:
            offset, count, signature = mark.decode().split(":")
            values = list(latest)[-int(count) :]
            _verify(self._key, signature, _signed(self._ledger, self.partition, int(offset), values))
        except (ValueError, InvalidSignature):
            return None
        return Batch(int(offset), values, mark)


async def record_at(log: Log, partition: int, offset: int) -> Record | None:
    if offset < await log.end(partition):
        async with aclosing(log.read(partition, offset, offset + 1)) as chunks:
            async for records in chunks:
                return next((record for record in records if record[0] == offset), None)
    return None


async def still_holds(log: Log, partition: int, end: int, mark: str) -> bool:
    """Whether the batch that once ended there still does. If not, the log came back shorter."""
    if end == 0:
        return True
    record = await record_at(log, partition, end - 1)
    return record is not None and record[2] == mark.encode()


async def first_record(log: Log) -> LedgerCreated | None:
    """It names the key that signed it, and is a batch of its own."""
    if await log.end(AUTHORITY) == 0:
        return None
    record = await record_at(log, AUTHORITY, 0)
    try:
        event = decode(record[1]) if record else None
        if record and isinstance(event, LedgerCreated) and Reader(event, AUTHORITY, 0).feed([record]):
            if event.format != FORMAT:
                raise SetupError(f"The log has format {event.format}, and this version reads {FORMAT}. Upgrade it.")
            return event
    except (ValueError, UnknownEvent):
        pass
    raise SetupError("The log does not begin with a ledger's first record: it is not ours, or its start was deleted.")
