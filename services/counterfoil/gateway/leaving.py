"""Work that is of no use once its caller has left."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def until_gone(job: Coroutine[Any, Any, T], gone: Callable[[], Awaitable[Any]]) -> T | None:
    """None if the caller leaves first. The job is then cancelled, and has finished tidying up."""
    working, leaving = asyncio.create_task(job), asyncio.ensure_future(gone())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
    await asyncio.wait([working])
    return None if working.cancelled() else working.result()
