"""Serves the operations over HTTP."""

from functools import cache
from typing import Any

from starlette.responses import JSONResponse
from starlette.routing import BaseRoute, Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.openapi import document
from counterfoil.gateway.operation import Operation
from counterfoil.gateway.operations import OPERATIONS, problem
from counterfoil.gateway.reading import bearer, checked_command_id, checked_id, parse_query
from counterfoil.gateway.socket import Socket
from counterfoil.gateway.sse import send_events
from counterfoil.ledger.wire import MAX_COMMAND_BYTES
from counterfoil_events import strict_json
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.views import Problem

HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
PROBLEM_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


def application(gateway: Gateway, *others: BaseRoute) -> ASGIApp:
    paths: dict[str, dict[str, Operation]] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method] = operation
    routes: list[BaseRoute] = [Route(path, Endpoint(gateway, methods)) for path, methods in paths.items()]
    routes.append(WebSocketRoute("/v1/socket", Socket(gateway)))
    described = cache(document)
    routes += [Route("/openapi.json", lambda _: JSONResponse(described())), *others]
    return Router(routes, redirect_slashes=False, default=Endpoint(gateway, {}))


class Endpoint:
    """One path. It speaks ASGI itself, because every action passes through here."""

    def __init__(self, gateway: Gateway, methods: dict[str, Operation]) -> None:
        self._gateway, self._methods = gateway, methods

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        try:
            operation, call, streamed = await self._understand(scope, receive)
            if streamed and operation.stream:
                return await send_events(operation.stream(self._gateway, call), receive, send)
            answer = await operation.run(self._gateway, call)
        except Exception as error:
            answer = problem(error)
        body, status, headers = answer.__pydantic_serializer__.to_json(answer), 200, HEADERS
        kind = b"application/json"
        if type(answer) is Problem:
            status, kind = answer.status, b"application/problem+json"
            allowed = [(b"allow", ", ".join(self._methods).encode())] if status == 405 else []
            headers = [*headers, *allowed, *PROBLEM_HEADERS.get(status, ())]
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body)), *headers]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    async def _understand(self, scope: Scope, receive: Receive) -> tuple[Operation, Call[Any, Any], bool]:
        operation, headers = self._methods.get(scope["method"]), dict(scope["headers"])
        if operation is None:
            code = "method_not_allowed" if self._methods else "not_found"
            raise Refusal(code, f"there is no {scope['method']} {scope['path']}")
        caller = await self._gateway.authenticate(bearer(headers))
        body = operation.body and strict_json.validate(operation.body, strict_json.loads(await _read(receive) or b"{}"))
        call = Call(caller, body, parse_query(operation.query, scope["query_string"]), gone=receive)
        if action := scope["path_params"].get("id"):
            call.action = checked_id(action)
        if command_id := headers.get(b"command-id"):
            call.command_id = checked_command_id(command_id.decode("latin-1"))
        if (trace := headers.get(b"traceparent")) and isinstance(body, Proposal):
            call.body = body.traced(trace.decode("latin-1"))
        if last_event_id := headers.get(b"last-event-id"):
            call.last_event_id = last_event_id.decode("latin-1")
        return operation, call, b"text/event-stream" in headers.get(b"accept", b"")


async def _read(receive: Receive) -> bytes:
    body, more = b"", True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal("malformed", "the connection closed before the body's end")
        body, more = body + message.get("body", b""), message.get("more_body", False)
        if len(body) > MAX_COMMAND_BYTES:
            raise Refusal("too_large", f"the body is larger than {MAX_COMMAND_BYTES} bytes")
    return body
