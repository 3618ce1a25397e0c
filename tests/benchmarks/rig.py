"""What the benchmarks share: a quick target in a process of its own, and a ledger in front of it."""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import LedgerProcess
from counterfoil.local_kafka import Broker
from tests.support.programs import free_port

POLICY = """
[roles.worker]
tools = ["post", "slow", "held", "lost", "ask", "own"]

[roles.lead]
approves = ["ask"]
undoes = ["post"]

[tools.take_back]
class = "irreversible"
call = "POST {target}/0/{{id}}"

[tools.own]
class = "compensable"
auto_approve = "true"
compensation = "take_back"
"""
TOOL = """
[tools.{name}]
class = "compensable"
auto_approve = "{alone}"
call = "POST {target}/{seconds}/{{id}}"
status = "GET {target}/status/{{id}}"
compensation = "take_back"
timeout = "2m"
reconcile_after = []
"""
SECONDS = {"post": 0, "ask": 0, "slow": 1, "held": 60, "lost": "cut"}
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Target(asyncio.Protocol):
    """POST /SECONDS/NAME has an effect, and answers that much later. GET /effects/ gives the counts."""

    effects = Counter()

    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        while (head := self.buffer.find(b"\r\n\r\n")) >= 0:
            length = LENGTH.search(self.buffer, 0, head)
            if len(self.buffer) < (end := head + 4 + (int(length[1]) if length else 0)):
                return
            _, verb, name = self.buffer[:head].split(b" ", 2)[1].decode().split("/")
            self.buffer = self.buffer[end:]
            self.serve(verb, name)

    def serve(self, verb, name):
        if verb == "effects":
            return self.answer(json.dumps(self.effects).encode())
        if verb == "status":
            return self.answer(b'{"status":"executed"}' if name in self.effects else b'{"status":"not_executed"}')
        self.effects[name] += 1
        if verb == "cut":
            return self.transport.close()
        return (
            self.answer(b"{}") if verb == "0" else asyncio.get_running_loop().call_later(int(verb), self.answer, b"{}")
        )

    def answer(self, body):
        if not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))


@contextmanager
def target():
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", __spec__.name, str(port)], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def policy(url):
    tools = (TOOL.format(name=n, seconds=s, target=url, alone=str(n != "ask").lower()) for n, s in SECONDS.items())
    return POLICY.format(target=url) + "".join(tools)


@contextmanager
def rig(log, folder=None):
    """Yields a ledger that also has `target`, `admin`, and `add(name, kind, role)`."""
    with ExitStack() as stack:
        folder = Path(folder or stack.enter_context(TemporaryDirectory()))
        url = stack.enter_context(target())
        kafka = stack.enter_context(Broker(folder / "kafka", free_port())).address if log == "kafka" else None
        ledger = stack.enter_context(LedgerProcess(folder, policy(url), kafka=kafka))
        ledger.target, ledger.admin = url, Actor(ledger.http, "admin", ledger.admin_token)

        def add(name, kind="agent", role="worker"):
            return Actor(
                ledger.http,
                name,
                ledger.admin.post("/v1/actors", {"name": name, "kind": kind, "roles": [role]})["token"],
            )

        ledger.add = add
        yield ledger


def payload(number, size=200):
    return {"number": number, "account": "acct-000123", "cents": 4200, "memo": "x" * (size - 70)}


async def serve(port):
    server = await asyncio.get_running_loop().create_server(Target, "127.0.0.1", port, backlog=4096)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
