"""A target that is not idempotent unless its tool says so, behind a network that loses and delays.

It keeps the one promise that the ledger asks of it: no request is applied later than `settle_lag` after its
connection closed, or would have been closed by a sender that is frozen.
"""

import asyncio
import json
from contextvars import Context

import httpx

from counterfoil.dispatcher.transport import SENDING
from tests.support.invariants import Seen

TIMEOUT, LAG = 1.0, 1.0
TIMES = f'timeout = "{TIMEOUT}s"\nsettle_lag = "{LAG}s"\nreconcile_after = ["200ms", "2s"]'
STATUS = 'status = "GET http://shop/status/{id}"'
POLICY = f"""
[roles.worker]
tools = ["credit", "email", "update", "upsert", "own"]

[roles.lead]
approves = ["own", "credit", "email", "update", "upsert"]
undoes = ["credit", "update"]

[tools.credit]
class = "compensable"
call = "POST http://shop/credits"
auto_approve = "payload.amount < 90"
abortable = "yes"
cancel = "POST http://shop/stop/{{id}}"
compensation = "withdraw"
{STATUS}
{TIMES}

[tools.own]
class = "compensable"
auto_approve = "payload.amount < 90"
abortable = "yes"
compensation = "withdraw"
{TIMES}

[tools.withdraw]
class = "irreversible"
call = "POST http://shop/withdrawals"
{STATUS}
{TIMES}

[tools.email]
class = "irreversible"
call = "POST http://shop/emails"
{TIMES}

[tools.update]
class = "reversible"
call = "PUT http://shop/records/{{record}}"
precondition = "GET http://shop/records/{{record}}"
compensation = "restore"
compensation_tested = true
{STATUS}
{TIMES}

[tools.restore]
class = "irreversible"
call = "PUT http://shop/records/{{record}}"
json = {{ amount = "{{prior.amount}}" }}
{STATUS}
{TIMES}

[tools.upsert]
class = "idempotent"
call = "POST http://shop/upserts"
dedupe_window = "1h"
{STATUS}
{TIMES}
"""


class Target:
    def __init__(self, world):
        self.world, self.random, self.history = world, world.random, world.history
        self.record = {"amount": 0, "version": 1}
        self.landed, self.stopped = set(), set()
        self.trouble_rate = self.random.choice([0.1, 0.3, 0.6])
        self.troubles = iter(())
        """For the next requests, in place of chance. A float is the seconds that one takes."""

    def troubled(self):
        return self.world.faulty and self.random.random() < self.trouble_rate

    def receive(self, request, connection):
        """Returns a future of the status and body, or of None for a cut connection."""
        loop, reply = self.world.loop, self.world.loop.create_future()
        trouble = self.troubled() and self.random.choice(
            ["slow", "slow", "cut", "cut early", "cut early", "mute", 429, 500, 503]
        )
        trouble = next(self.troubles, trouble)
        delay = self.random.uniform(0, 3 * LAG + TIMEOUT if trouble in ("slow", "cut early") else 0.2)
        delay = trouble if type(trouble) is float else delay
        path = request.extensions["target"].decode().split("/")[1:]
        is_call = request.method != "GET" and path[0] != "stop"
        if is_call:
            self.history.calls.append(self._seen(request))
        delay = 0.9 * LAG if trouble == "cut, and lands late" else delay
        if trouble in ("cut early", "cut, and lands late"):
            reply.set_result(None)
        self.world.count(f"target {trouble or 'fine'}")

        def serve():
            if trouble in (429, 503) or loop.time() > connection.closed_at() + LAG:
                answer = (trouble, {}) if trouble in (429, 503) else None
            else:
                answer = self._call(request, path) if is_call else self._ask(request, path)
            answer = None if trouble == "cut" else (500, {}) if trouble == 500 else answer
            if trouble != "mute":
                way_back = self.random.uniform(0, 2 * LAG if self.troubled() else 0.01)
                way_back = 0.75 if trouble == "late reply" else way_back
                loop.call_later(way_back, lambda: reply.done() or reply.set_result(answer))

        loop.call_later(delay, serve, context=Context())
        return reply

    def _seen(self, request):
        return Seen(
            request.headers["idempotency-key"], int(request.headers["counterfoil-attempt"]), self.world.loop.time()
        )

    def _call(self, request, path):
        seen = self._seen(request)
        if seen[:2] in self.stopped:
            return 409, {}
        if path[0] == "records":
            if request.headers.get("if-match") != f'"{self.record["version"]}"':
                return 412, {}
            self.record = {"amount": json.loads(request.read())["amount"], "version": self.record["version"] + 1}
        if not (path[0] == "upserts" and seen.action in self.landed):
            self.history.effects.append(seen)
            self.landed.add(seen.action)
        return 200, {"id": f"ref-{len(self.history.effects)}", "version": self.record["version"]}

    def _ask(self, request, path):
        if path[0] == "records":
            return 200, self.record
        if path[1] in self.landed:
            return 200, {"status": "executed"}
        if path[0] == "status":
            return 200, {"status": "not_executed"}
        self.history.stops.append(seen := self._seen(request))
        self.stopped.add(seen[:2])
        return 200, {"status": "stopped"}


class Connection:
    def __init__(self, process, closes_by):
        self.process, self.closes_by = process, closes_by

    def closed_at(self):
        return min(self.closes_by, self.closes_by if self.process.died_at is None else self.process.died_at)


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, target, process):
        self.target, self.process = target, process

    async def handle_async_request(self, request):
        target, loop = self.target, self.process.loop
        connection = Connection(self.process, loop.time() + request.extensions["timeout"]["connect"] + LAG)
        if target.troubled():  # or else a connection is at hand
            await asyncio.sleep(target.random.uniform(0, 0.3))
        if target.troubled() and target.random.random() < 0.2:
            raise httpx.ConnectError("refused")
        await request.extensions["trace"](SENDING, {})
        connection.closes_by = max(connection.closes_by, loop.time())
        try:
            answer = await target.receive(request, connection)
        finally:
            connection.closes_by = min(connection.closes_by, loop.time())
        if answer is None:
            raise httpx.ReadError("cut")
        return httpx.Response(answer[0], stream=httpx.ByteStream(json.dumps(answer[1]).encode()))
