"""Serves the operations over one WebSocket. Each line of a frame is one call, and answers return as they are ready."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any, cast

from pydantic import BaseModel, StrictInt
from pydantic_core import from_json
from starlette.types import Receive, Scope, Send

from counterfoil.gateway import updates
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.leaving import until_gone
from counterfoil.gateway.operations import OPERATIONS, problem
from counterfoil.gateway.reading import bearer, checked_command_id, checked_id, parse_query
from counterfoil.gateway.sse import SLOW_READER_SECONDS, Items
from counterfoil.ledger.wire import MAX_COMMAND_BYTES
from counterfoil_events import strict_json
from counterfoil_events.commands import Caller
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Model
from counterfoil_events.views import ActionView

BY_NAME = {operation.name: operation for operation in OPERATIONS}
MAX_OPEN_CALLS = 4096
MAX_UNSENT_BYTES = 32 * 2**20


class Line(Model):
    id: StrictInt
    op: str
    """An `operationId` of the OpenAPI document, or `leave` to stop waiting for the call with this id."""
    action: str = ""
    body: Any = None
    query: str = ""
    command_id: str | None = None
    stream: bool = False


class Socket:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        try:
            caller = await self._gateway.authenticate(bearer(dict(scope["headers"])))
        except Exception as error:
            refused = problem(error)
            await send({"type": "websocket.http.response.start", "status": refused.status, "headers": []})
            return await send({"type": "websocket.http.response.body", "body": refused.model_dump_json().encode()})
        await send({"type": "websocket.accept"})
        return await Session(self._gateway, caller).serve(receive, send)


class Session:
    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        self._gateway, self._caller = gateway, caller
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._leaving: dict[int, asyncio.Event] = {}
        self._tied: dict[str, asyncio.Task[None]] = {}
        """Actions that are cancelled if the connection drops before they end."""
        self._outbox: list[bytes] = []
        self._unsent_bytes = 0
        self._ready, self._over = asyncio.Event(), asyncio.Event()

    async def serve(self, receive: Receive, send: Send) -> None:
        """Calls that are open when it ends are still decided."""
        tasks = [asyncio.create_task(job) for job in (self._read(receive), self._write(send))]
        try:
            await self._over.wait()
        finally:
            self._over.set()
            for task in tasks:
                task.cancel()
            for call in self._calls:
                self._left(call).set()

    def _left(self, call: int) -> asyncio.Event:
        return self._leaving.setdefault(call, asyncio.Event())

    async def _read(self, receive: Receive) -> None:
        try:
            while (message := await receive())["type"] == "websocket.receive":
                for text in (message.get("bytes") or (message.get("text") or "").encode()).splitlines():
                    self._take(text)
        finally:
            self._over.set()

    def _take(self, text: bytes) -> None:
        try:
            if len(text) > MAX_COMMAND_BYTES:
                raise Refusal("too_large", f"the line is larger than {MAX_COMMAND_BYTES} bytes")
            line = strict_json.validate(Line, strict_json.loads(text))
            if line.op == "leave":
                if line.id in self._calls:
                    self._left(line.id).set()
            elif line.id in self._calls:
                raise Refusal("invalid", "id: a call with this id is still open")
            elif len(self._calls) + len(self._tied) >= MAX_OPEN_CALLS:
                raise Refusal("overloaded", f"this connection has {MAX_OPEN_CALLS} calls open")
            else:
                self._calls[line.id] = asyncio.create_task(self._run(line))
        except Refusal as refusal:
            self._say(_id_in(text), b"problem", problem(refusal))

    async def _run(self, line: Line) -> None:
        try:
            operation = BY_NAME.get(line.op)
            if operation is None or (line.stream and not operation.stream):
                raise Refusal("not_found", f"op: there is no such {'stream' if line.stream else 'operation'}")
            body = operation.body and strict_json.validate(operation.body, {} if line.body is None else line.body)
            call = Call(self._caller, body, parse_query(operation.query, line.query.encode()))
            call.action = checked_id(line.action) if "{id}" in operation.path else ""
            call.command_id = line.command_id and checked_command_id(line.command_id)
            call.gone = lambda: self._left(line.id).wait()
            if line.stream and operation.stream:
                await until_gone(self._relay(line.id, operation.stream(self._gateway, call)), call.gone)
                self._say(line.id, b"result", None)
            else:
                self._say(line.id, b"result", result := await operation.run(self._gateway, call))
                if line.op == "actions.propose" and call.query.cancel_on_disconnect:
                    self._tie(call, cast(ActionView, result))
        except Exception as error:
            self._say(line.id, b"problem", problem(error))
        finally:
            del self._calls[line.id]
            self._leaving.pop(line.id, None)

    def _tie(self, call: Call[Any, Any], action: ActionView) -> None:
        if action.is_open and action.id not in self._tied:
            call.gone = self._over.wait
            self._tied[action.id] = asyncio.create_task(updates.cancel_if_gone(self._gateway, call, action))
            self._tied[action.id].add_done_callback(lambda _: self._tied.pop(action.id))

    async def _relay(self, call: int, items: Items) -> None:
        async with aclosing(items):
            async for item in items:
                if item:
                    self._say(call, b"update", item[1])

    def _say(self, call: int | None, kind: bytes, content: BaseModel | None) -> None:
        text = b"null" if content is None else content.__pydantic_serializer__.to_json(content)
        if not self._over.is_set():
            self._outbox.append(b'{"id":%b,"%b":%b}' % (b"null" if call is None else b"%d" % call, kind, text))
            self._unsent_bytes += len(text)
            (self._over if self._unsent_bytes > MAX_UNSENT_BYTES else self._ready).set()

    async def _write(self, send: Send) -> None:
        try:
            with suppress(OSError, RuntimeError):
                while await self._ready.wait():
                    self._ready.clear()
                    lines, self._outbox, self._unsent_bytes = self._outbox, [], 0
                    async with asyncio.timeout(SLOW_READER_SECONDS):
                        await send({"type": "websocket.send", "text": b"\n".join(lines).decode()})
        finally:
            self._over.set()


def _id_in(text: bytes) -> int | None:
    """So that a line that is refused as a whole can still be answered."""
    with suppress(ValueError, LookupError, TypeError):
        number = (
            from_json(text[:64], allow_partial=True).get("id") if text.startswith(b'{"id"') else from_json(text)["id"]
        )
        return number if type(number) is int else None
    return None
