"""A target that is not idempotent, and that sometimes cuts a connection, dawdles or fails.

It keeps the one promise that the ledger asks of it: no request is applied later than `settle_lag` after its
connection closed, or would have been closed by a sender that is frozen.
"""

import asyncio
import json
import time
from datetime import datetime

from httptools import HttpRequestParser

from tests.support.invariants import Seen

TIMEOUT, LAG = 3, 1
TROUBLES = ["slow", "slow", "cut", "cut early", "mute", 429, 500]
TOOL = f"""
class = "compensable"
call = "POST URL/credits"
auto_approve = "true"
compensation = "withdraw"
timeout = "{TIMEOUT}s"
settle_lag = "{LAG}s"
"""
POLICY = f"""
[roles.worker]
tools = ["credit", "blind_credit"]

[tools.credit]
{TOOL}
status = "GET URL/status/{{id}}"
abortable = "yes"
cancel = "POST URL/stop/{{id}}"
reconcile_after = ["200ms", "2s"]

[tools.blind_credit]
{TOOL}

[tools.withdraw]
class = "irreversible"
call = "POST URL/withdrawals"
"""


class Target:
    def __init__(self, history, random):
        self.history, self.random = history, random
        self.landed, self.stopped = set(), set()
        self.trouble_rate = 0

    async def start(self):
        loop = asyncio.get_running_loop()
        self.server = await loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=4096)
        self.policy = POLICY.replace("URL", f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}")

    def receive(self, connection, path, headers, body):
        trouble = self.random.random() < self.trouble_rate and self.random.choice(TROUBLES)
        delay = self.random.uniform(0, 2 * LAG) if trouble in ("slow", "cut early") else 0
        seen, closes_by = None, float("inf")
        if path[0] != "status":
            seen = Seen(headers["idempotency-key"], int(headers["counterfoil-attempt"]), time.time())
        if path[0] == "credits":
            self.history.calls.append(seen)
            closes_by = datetime.fromisoformat(headers["counterfoil-deadline"]).timestamp() + LAG
            delay += json.loads(body)["takes"]
        if trouble == "cut early":
            connection.cut()

        def serve():
            if time.time() > min(connection.closed_at, closes_by) + LAG:
                return connection.cut()
            answer = (429, {}) if trouble == 429 else self._apply(path, seen)
            if trouble == "cut":
                return connection.cut()
            return trouble == "mute" or connection.reply(*((500, {}) if trouble == 500 else answer))

        asyncio.get_running_loop().call_later(delay, serve)

    def _apply(self, path, seen):
        if path[0] == "credits":
            if seen[:2] in self.stopped:
                return 409, {}
            self.history.effects.append(seen._replace(at=time.time()))
            self.landed.add(seen.action)
            return 200, {"id": f"ref-{len(self.history.effects)}"}
        if path[1] in self.landed:
            return 200, {"status": "executed"}
        if path[0] == "status":
            return 200, {"status": "not_executed"}
        self.history.stops.append(seen)
        self.stopped.add(seen[:2])
        return 200, {"status": "stopped"}


class Connection(asyncio.Protocol):
    def __init__(self, target):
        self.target, self.closed_at = target, float("inf")
        self.data_received = HttpRequestParser(self).feed_data

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, _):
        self.closed_at = min(self.closed_at, time.time())

    def on_message_begin(self):
        self.url, self.headers, self.body = b"", {}, b""

    def on_url(self, url):
        self.url += url

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        self.target.receive(self, self.url.decode().split("/")[1:], self.headers, self.body)

    def cut(self):
        self.connection_lost(None)
        self.transport.abort()

    def reply(self, status, answer):
        if not self.transport.is_closing():
            body = json.dumps(answer)
            self.transport.write(f"HTTP/1.1 {status} -\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
