"""A shop on loopback. It is not idempotent: every call that reaches it has its effect again."""

import json
import socket
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from secrets import token_hex
from threading import Event, Lock, Thread
from typing import Any, Self

from counterfoil.demo.operation import Effect, Operation, Received, Reply
from counterfoil_events.values import Json

PLACEHOLDER_URL = "http://127.0.0.1:9000"


class Shop(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Counter)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = f"shop-key-{token_hex(8)}"
        self.accounts: dict[str, Json] = {}
        self.requests: list[Received] = []
        self.effects: list[Effect] = []
        self._operations: dict[str, Operation] = {}
        self._lock = Lock()
        self._closed = Event()

    def __enter__(self) -> Self:
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for operation in list(self._operations.values()):
            operation.proceed()
        self.shutdown()
        self.server_close()

    def policy(self, more: str = "") -> str:
        """The text of a policy for this shop, with `more` at its end."""
        text = files("counterfoil.demo").joinpath("shop.toml").read_text(encoding="utf-8")
        return f"{text}\n{more}".replace(PLACEHOLDER_URL, self.url)

    def open_account(self, value: Any = "old") -> str:
        with self._lock:
            name = f"acct-{len(self.accounts) + 1}"
            self.accounts[name] = {"value": value, "version": 1}
        return name

    def operation(self, action: str, **trouble: Any) -> Operation:
        """The record of one action. Trouble can be set before its call arrives."""
        operation = self._operations.setdefault(action, Operation(action))
        for name, value in trouble.items():
            setattr(operation, name, value)
        return operation

    def serve(self, request: Received, hang_up: Callable[[], None]) -> Reply:
        self.requests.append(request)
        match request.method, request.path.split("/")[1:]:
            case "GET", ["effects"]:
                return Reply(200, [effect._asdict() for effect in self.effects])
            case "GET", ["operations", action]:
                return self._query(self.operation(action), request)
            case "POST", ["operations", action, "cancel"]:
                return self._cancel(self.operation(action), request)
        return self._call(self.operation(request.headers.get("idempotency-key", "")), request, hang_up)

    def _call(self, operation: Operation, request: Received, hang_up: Callable[[], None]) -> Reply:
        operation.calls.append(request)
        if operation.cut == "before":
            hang_up()
        operation.pause("before")
        with self._lock:
            if request.headers.get("counterfoil-attempt") in operation.stopped_attempts:
                return Reply(409, {"status": "stopped"})
            reply = operation.fail or self._apply(operation, request)
        operation.pause("after")
        if operation.cut == "after":
            hang_up()
        return operation.reply or reply

    def _apply(self, operation: Operation, request: Received) -> Reply:
        body, reference = request.body, f"ref-{len(self.effects) + 1}"
        account: Json = {}
        match request.method, request.path.split("/")[1:]:
            case "GET", ["accounts", name] if name in self.accounts:
                return Reply(200, self.accounts[name])
            case "PUT", ["accounts", name] if name in self.accounts and "value" in body:
                version = self.accounts[name]["version"]
                if request.headers.get("if-match") not in (None, f'"{version}"'):
                    return Reply(412, {"version": version})
                account = self.accounts[name] = {"value": body["value"], "version": version + 1}
                effect = Effect(operation.id, "update", reference, body)
            case "POST", ["credits"]:
                effect = Effect(operation.id, "credit", reference, body)
            case "POST", ["credits", credit, "withdraw"] if any(each.reference == credit for each in self.effects):
                effect = Effect(operation.id, "withdrawal", reference, {"credit": credit})
            case "POST", ["messages"]:
                effect = Effect(operation.id, "message", reference, body)
            case _:
                return Reply(404, {"error": "the shop has no such thing"})
        self.effects.append(effect)
        operation.effects.append(effect)
        return Reply(200, {"id": reference} | account)

    def _query(self, operation: Operation, request: Received) -> Reply:
        operation.queries.append(request)
        if isinstance(operation.answer, Reply):
            return operation.answer
        if operation.answer == "silence":
            self._closed.wait()
        if operation.effects:
            return Reply(200, {"status": "executed", "id": operation.effects[0].reference})
        return Reply(200, {"status": "not_executed"})

    def _cancel(self, operation: Operation, request: Received) -> Reply:
        with self._lock:
            operation.cancels.append(request)
            if operation.effects:
                return Reply(200, {"status": "executed"})
            operation.stopped_attempts.add(request.headers.get("counterfoil-attempt"))
        if not operation.hangs:
            operation.proceed()
        return Reply(200, {"status": "stopped"})


class _Counter(BaseHTTPRequestHandler):
    """Speaks HTTP for the shop."""

    server: Shop
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # one side or the other hung up, as many stories require
            super().handle()

    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.command, self.path, headers, body)
        reply = self.server.serve(request, lambda: self.connection.shutdown(socket.SHUT_RDWR))
        raw = isinstance(reply.body, bytes)
        content = reply.body if raw else json.dumps(reply.body).encode()
        self.send_response(reply.code)
        self.send_header("content-type", "text/html" if raw else "application/json")
        self.send_header("content-length", str(len(content)))
        if reply.location:
            self.send_header("location", reply.location)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """The shop keeps its own record."""
