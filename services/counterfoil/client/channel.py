"""One WebSocket to the gateway, for any number of calls at once.

A call whose answer is lost is sent again as it was. It has a command id, so the ledger acts on it once.
"""

import asyncio
import json
import os
from contextlib import suppress
from itertools import count
from secrets import token_hex
from time import time_ns
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from counterfoil.client.errors import LedgerError, Refused, Unavailable, of_code, of_problem
from counterfoil_events.values import Json
from counterfoil_events.views import Problem

ANSWER_SECONDS = 20  # beyond the wait that a call asked for
MAX_LINE_BYTES = 2**20
PASSING = ("unavailable", "overloaded", "layer_behind")
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Channel:
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        self.url = (url or os.environ.get("COUNTERFOIL_URL", "")).strip().rstrip("/")
        self.token, self.patience = (token or os.environ.get("COUNTERFOIL_TOKEN", "")).strip(), patience
        if not self.url.startswith(("http://", "https://")):
            raise ValueError(
                "Give the ledger's url, or set COUNTERFOIL_URL, with its scheme, as in http://127.0.0.1:8470."
            )
        if not (self.token and self.token.isascii() and self.token.isprintable()):
            raise ValueError("Give a token, or set COUNTERFOIL_TOKEN to what `counterfoil actor add` printed.")
        self.is_local = urlsplit(self.url).hostname in ("127.0.0.1", "::1", "localhost")
        self._numbers, self._link = count(), Link()

    async def call(self, op: str, action: str = "", body: Json | None = None, query: str = "", wait: float = 0) -> Any:
        if not isinstance(wait, int | float):
            raise TypeError(f"wait is a number of seconds, not a {type(wait).__name__}")
        loop, number, gives_up = asyncio.get_running_loop(), next(self._numbers), None
        line = _encode(
            {"id": number, "op": op, "action": action, "body": body, "query": query, "command_id": _command_id()}
        )
        if len(line) > MAX_LINE_BYTES:
            raise of_code(Refused, "too_large", f"the command is larger than {MAX_LINE_BYTES} bytes")
        while True:
            if not self._link.serves(loop):
                self._link = Link()
                self._link.start(self)
            try:
                return await self._link.ask(number, line, wait + ANSWER_SECONDS)
            except Unavailable as error:
                gives_up = gives_up or loop.time() + self.patience
                if error.code not in PASSING or loop.time() >= gives_up:
                    raise
            await asyncio.sleep(0.2)

    async def close(self) -> None:
        await self._link.close()


class Link:
    """One connection, from its opening to its loss."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None
        self._waiting: dict[int, tuple[asyncio.Future[Any], float]] = {}
        self._outbox: list[str] = []
        self._ready = asyncio.Event()

    def serves(self, loop: asyncio.AbstractEventLoop) -> bool:
        return self._task is not None and self._task.get_loop() is loop and not self._task.done()

    def start(self, channel: Channel) -> None:
        self._failure = of_code(Unavailable, "unavailable", f"the connection to the ledger at {channel.url} was lost")
        self._task = asyncio.create_task(self._run(channel))
        self._task.add_done_callback(self._fail)

    async def ask(self, number: int, line: str, seconds: float) -> Any:
        loop = asyncio.get_running_loop()
        self._waiting[number] = (answer := loop.create_future()), loop.time() + seconds
        self._send(line)
        try:
            return await answer
        except asyncio.CancelledError:
            self._send(_encode({"id": number, "op": "leave"}))
            raise
        finally:
            del self._waiting[number]

    def _send(self, line: str) -> None:
        self._outbox.append(line)
        self._ready.set()

    async def _run(self, channel: Channel) -> None:
        try:
            async with connect(
                f"ws{channel.url.removeprefix('http')}/v1/socket",
                additional_headers={"Authorization": f"Bearer {channel.token}"},
                proxy=None if channel.is_local else True,
                compression=None,
                max_size=None,
                open_timeout=5,
                close_timeout=1,
            ) as connection:
                jobs = [
                    asyncio.create_task(job) for job in (self._read(connection), self._write(connection), self._watch())
                ]
                try:
                    await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for job in jobs:
                        job.cancel()
                    await asyncio.gather(*jobs, return_exceptions=True)
        except InvalidStatus as error:
            self._failure = turned_away(channel.url, error.response.status_code, bytes(error.response.body))
        except (OSError, WebSocketException) as error:
            self._failure = of_code(Unavailable, "unavailable", f"no ledger answers at {channel.url} ({error})")

    def _fail(self, _: object) -> None:
        for answer, _ in self._waiting.values():
            if not answer.done():
                answer.set_exception(self._failure)

    async def _write(self, connection: ClientConnection) -> None:
        """All that is ready goes in one frame, up to a size that the gateway takes."""
        while await self._ready.wait():
            size = taken = 0
            while taken < len(self._outbox) and size < MAX_LINE_BYTES:
                size, taken = size + len(self._outbox[taken]), taken + 1
            lines, self._outbox = self._outbox[:taken], self._outbox[taken:]
            if not self._outbox:
                self._ready.clear()
            await connection.send("\n".join(lines))

    async def _read(self, connection: ClientConnection) -> None:
        while True:
            for text in (await connection.recv(decode=False)).split(b"\n"):
                line = from_json(text)
                if (waiting := self._waiting.get(line["id"])) and not waiting[0].done():
                    if "problem" in line:
                        waiting[0].set_exception(of_problem(Problem(**line["problem"])))
                    else:
                        waiting[0].set_result(line["result"])

    async def _watch(self) -> None:
        """Ends the connection when an answer is overdue."""
        while all(due > asyncio.get_running_loop().time() for _, due in self._waiting.values()):
            await asyncio.sleep(1)

    async def close(self) -> None:
        if self._task and self.serves(asyncio.get_running_loop()):
            self._failure = Unavailable("closed", "the client was closed", self._failure.advice)
            self._task.cancel()
            await asyncio.wait([self._task])


def _command_id() -> str:
    """Ids that rise with time are quicker for the ledger to remember."""
    return f"{time_ns() // 1000:x}{token_hex(6)}"


def turned_away(url: str, status: int, body: bytes) -> LedgerError:
    with suppress(ValueError):
        return of_problem(Problem.model_validate_json(body))
    if status >= 500:
        return of_code(Unavailable, "unavailable", f"{url} answered {status}")
    return of_code(Refused, "not_found", f"{url} answered {status}, not as a ledger does")
