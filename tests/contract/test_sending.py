"""One claim is one request, whatever the target does with the connection. The target does the counting."""

import asyncio
import socket
import ssl
import struct
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
import uvloop

from counterfoil.clock import within
from counterfoil.demo.actor import Actor
from counterfoil.demo.process import LedgerProcess
from counterfoil.dispatcher.exchange import Exchange, NoReply
from counterfoil.dispatcher.striking import strike
from counterfoil.dispatcher.transport import SendOnceTransport
from counterfoil_events.identity import action_id
from counterfoil_events.outbound import Outbound
from tests.security.stack import certify
from tests.support.programs import free_port

OK = b'HTTP/1.1 200 OK\r\ncontent-length: 22\r\n\r\n{"status": "executed"}'
REDIRECT = b"HTTP/1.1 %d Moved\r\nlocation: /ok\r\ncontent-length: 0\r\n\r\n"
TROUBLE = {
    "cut": b"",
    "reset": b"",
    "cut-in-the-body": OK[:-5],
    "not-http": b"220 ready\r\n\r\n",
    "busy": b"HTTP/1.1 503 Busy\r\nretry-after: 0\r\ncontent-length: 0\r\n\r\n",
} | {f"redirect-{code}": REDIRECT % code for code in (302, 307, 308)}
POLICY = """
[roles.caller]
tools = ["GET", "POST", "closed"]
[tools.closed]
class = "read"
call = "GET http://127.0.0.1:CLOSED/"
"""
TOOL = """
[tools.METHOD]
class = "idempotent"
dedupe_window = "1h"
call = "METHOD http://127.0.0.1:PORT/{payload.path}"
status = "GET http://127.0.0.1:PORT/{payload.path}"
headers = { Action = "{id}" }
reconcile_after = []
"""


class Target(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append((self.headers["action"], self.command, self.path))
        self.wfile.write(TROUBLE.get(self.path[1:], OK))
        self.close_connection = self.path != "/ok"
        if self.path == "/reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()

    do_POST = do_GET


@pytest.fixture(scope="module")
def target():
    with ThreadingHTTPServer(("127.0.0.1", 0), Target) as server:
        server.received = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def agent(target, tmp_path_factory):
    tools = "".join(TOOL.replace("METHOD", method) for method in ("GET", "POST"))
    policy = POLICY.replace("CLOSED", str(free_port())) + tools.replace("PORT", str(target.server_port))
    with LedgerProcess(tmp_path_factory.mktemp("sending"), policy, port=free_port()) as ledger:
        admin = Actor(ledger.http, "admin", ledger.admin_token)
        yield Actor(ledger.http, **admin.post("/v1/actors", {"name": "agent", "roles": ["caller"]}))


pytestmark = pytest.mark.xdist_group("sending")


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("trouble", TROUBLE)
def test_a_call_and_a_query_each_arrive_once_and_prove_nothing(agent, target, method, trouble):
    """A good call goes first, because it is on a kept connection that clients repeat a request."""

    def received():
        return [request for action, *request in target.received if action == action_id("agent", key)]

    key = f"{method} {trouble}"
    assert agent.propose({"key": f"before {key}", "tool": method, "payload": {"path": "ok"}}).outcome == "executed"
    action = agent.propose({"key": key, "tool": method, "payload": {"path": trouble}})
    assert (action.outcome, received()) == ("unknown", [[method, f"/{trouble}"]])
    assert agent.do("reconcile", action.id).outcome == "unknown"
    assert received()[1:] == [["GET", f"/{trouble}"]]


def test_a_connection_that_was_never_made_proves_that_nothing_ran(agent):
    action = agent.propose({"key": "closed", "tool": "closed"})
    assert (action.status, action.outcome) == ("released", "not_executed")


def test_a_call_that_is_closed_is_not_delivered_afterwards():
    async def give_up(port):
        request = httpx.Request("POST", f"http://127.0.0.1:{port}/", content=b"x" * 50_000)
        with pytest.raises(TimeoutError):
            await within(SendOnceTransport().handle_async_request(request), 0.2)

    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        server.bind(("127.0.0.1", 0))
        server.listen()
        uvloop.run(give_up(server.getsockname()[1]))
        with server.accept()[0] as connection, pytest.raises(ConnectionResetError):
            while connection.recv(65536):
                pass


@pytest.mark.parametrize(
    "variable", ["https://h/api?key=SECRETSECRET", "https://h/hooks/T1/SECRETSECRET", "bob:SECRETSECRET"]
)
def test_a_piece_of_a_credential_is_struck_when_it_is_echoed_alone(variable):
    assert strike({"key": "SECRETSECRET"}, frozenset([variable])) == {"key": "[struck]"}


def test_https_needs_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    async def serve(reader, writer):
        received.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
        await reader.read()

    async def call():
        async with await asyncio.start_server(serve, "127.0.0.1", ssl=tls) as server, SendOnceTransport() as transport:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/a?b"
            return await Exchange(transport).run(lambda: Outbound("POST", url, {}), 30, 30)

    received, trusted, tls = [], certify(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "broker.pem")
    with pytest.raises(NoReply, match="CERTIFICATE_VERIFY_FAILED") as refused:
        uvloop.run(call())
    assert (refused.value.sent, received) == (False, [])
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    assert (uvloop.run(call()).code, received[0][:10]) == (200, b"POST /a?b ")
