"""Time, as the services read it. The simulation has its own."""

import asyncio
import time
from collections.abc import Awaitable
from datetime import UTC, datetime
from typing import TypeVar

T = TypeVar("T")


class Clock:
    def now(self) -> datetime:
        """Goes on the record, and may jump."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """Seconds that never jump. The event loop's own can be stale after a pause."""
        return time.monotonic()


async def within(job: Awaitable[T], seconds: float) -> T:
    """Before Python 3.12, `asyncio.wait_for` can swallow its caller's cancellation, and a service then never stops."""
    async with asyncio.timeout(seconds):
        return await job
