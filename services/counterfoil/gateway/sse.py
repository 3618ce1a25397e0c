"""Sends a stream as server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from pydantic import BaseModel
from starlette.types import Receive, Send

from counterfoil.gateway.leaving import until_gone
from counterfoil.gateway.operations import problem
from counterfoil_projections.published import Mark

SLOW_READER_SECONDS = 10
HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]
Items = AsyncGenerator[tuple[str, BaseModel] | None]


async def send_events(items: Items, receive: Receive, send: Send) -> None:
    """An error before the first item is raised, so that it gets its own status."""

    async def disconnected() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass  # a GET's empty body is still unread

    with suppress(TimeoutError):
        await until_gone(_send(items, send), disconnected)


async def _send(items: Items, send: Send) -> None:
    async def write(text: bytes, *, more: bool = True) -> None:
        async with asyncio.timeout(SLOW_READER_SECONDS):
            await send({"type": "http.response.body", "body": text, "more_body": more})

    async with aclosing(items):
        first = await anext(items)
        await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
        await write(_event(first))
        last = b""
        try:
            async for item in items:
                await write(_event(item))
        except TimeoutError:
            raise
        except Exception as error:
            last = b"event: problem\ndata: %b\n\n" % problem(error).model_dump_json().encode()
        await write(last, more=False)


def _event(item: tuple[str, BaseModel] | None) -> bytes:
    if item is None:
        return b":\n\n"
    name = "event: mark\n" if isinstance(item[1], Mark) else ""
    return f"{name}id: {item[0]}\ndata: {item[1].model_dump_json()}\n\n".encode()
