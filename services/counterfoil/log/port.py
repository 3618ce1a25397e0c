"""What the services ask of a log. It appends wherever its end is; the seals make that conditional."""

from collections.abc import AsyncGenerator
from typing import Protocol

Record = tuple[int, bytes, bytes | None]  # offset, value, and the seal if it ends a batch


class LogUnavailable(Exception):
    """After an append, its fate is unknown."""


class Log(Protocol):
    async def append(self, partition: int, values: list[bytes], seal: bytes) -> int:
        """Stores all of the values or none, durably, and returns the offset at which the first landed."""

    async def end(self, partition: int) -> int: ...

    def read(self, partition: int, start: int, end: int) -> AsyncGenerator[list[Record]]:
        """The records from `start` up to `end`, some at a time."""
