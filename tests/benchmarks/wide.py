"""python -m tests.benchmarks.wide kafka|embedded [--size BYTES] [--principals N] [--folder DIR]: time every feature.

Each figure is a median, for one caller, unless it is a rate. `--folder` starts from a ledger that `growth` left.
"""

import argparse
import asyncio
import json
import subprocess
import time
from itertools import count
from statistics import median

import httpx
import uvloop

from counterfoil import AsyncClient, Client
from counterfoil.demo.actor import Actor
from counterfoil.demo.process import COUNTERFOIL, until
from tests.benchmarks.rig import payload, rig

NUMBERS = count(time.time_ns() // 10**6 * 10**3)


def timed(name, act, prepare=lambda: None, times=30):
    seconds = []
    for _ in range(times):
        given, began = prepare(), time.perf_counter()
        act(given)
        seconds.append(time.perf_counter() - began)
    print(f"{name:44}{median(seconds) * 1000:10.1f} ms", flush=True)


def proposal(tool, size):
    number = next(NUMBERS)
    return {"key": str(number), "tool": tool, "payload": payload(number, size)}


def one_at_a_time(ledger, agent, lead, size):
    def made(tool):
        return lambda: agent.propose(proposal(tool, size))

    def command(*arguments, by=ledger.admin, stdin=None):
        env = ledger.env | {"COUNTERFOIL_URL": ledger.url, "COUNTERFOIL_TOKEN": by.token}
        subprocess.run([*COUNTERFOIL, *arguments], env=env, input=stdin, stdout=subprocess.DEVNULL, check=True)

    client, approver = Client(ledger.url, agent.token), Client(ledger.url, lead.token)
    own = client.tool("own", key="{number}")(lambda number, content: None)
    timed("HTTP propose", lambda _: made("post")())
    timed("HTTP approve", lead.approve, made("ask"))
    timed("HTTP cancel", lambda action: agent.do("cancel", action.id), made("ask"))
    timed("HTTP reconcile", lambda action: agent.do("reconcile", action.id), made("lost"))
    timed("HTTP undo", lambda action: lead.do("undo", action.id), made("post"))
    timed("Client propose", lambda _: client.propose(**proposal("post", size)))
    timed("Client approve", approver.approve, made("ask"))
    timed("Client cancel", client.cancel, made("ask"))
    timed("Client reconcile", client.reconcile, made("lost"))
    timed("Client undo", approver.undo, made("post"))
    timed("decorator", lambda _: own(next(NUMBERS), payload(0, size)))
    timed("evidence of a new action", client.evidence, made("post"), 10)
    action = made("post")()
    until(lambda: not client.evidence(action).behind)
    timed("evidence", lambda _: client.evidence(action))
    timed("export", lambda _: agent.get(f"/v1/actions/{action.id}/export"), times=10)
    timed("list by key", lambda _: client.actions(key=action.key))
    timed("list 20 of one's own", lambda _: client.actions(limit=20), times=10)
    timed("list 20 of a tool, as admin", lambda _: ledger.admin.get("/v1/actions", tool="ask", limit=20), times=10)
    timed("list an approver's inbox", lambda _: approver.actions(status="pending"), times=10)
    timed("coverage", lambda _: ledger.admin.get("/v1/coverage"), times=5)
    timed("add an actor", lambda _: ledger.add(f"actor-{next(NUMBERS)}"), times=10)
    timed(
        "command: propose",
        lambda _: command("propose", "-", by=agent, stdin=json.dumps(proposal("post", size)).encode()),
        times=5,
    )
    timed("command: evidence", lambda _: command("evidence", action.id), times=5)
    client.close()
    approver.close()


async def many_at_once(ledger, agents, size):
    async def rate(name, tool, callers, seconds=5):
        async def caller(client):
            done = 0
            while time.perf_counter() - began < seconds:
                done += (await client.propose(**proposal(tool, size))).outcome == "executed"
            return done

        began = time.perf_counter()
        done = sum(await asyncio.gather(*(caller(clients[n % len(clients)]) for n in range(callers))))
        print(f"{name:44}{done / (time.perf_counter() - began):10.0f} /s", flush=True)

    clients = [AsyncClient(ledger.url, agent.token) for agent in agents]
    await rate("AsyncClient, 256 callers", "post", 256)
    await rate("the same, 1,000 callers, a 1 s target", "slow", min(1000, 2**26 // size))
    calls = min(1000, 2**26 // size)
    await asyncio.gather(*(clients[0].propose(**proposal("held", size), wait=0) for _ in range(calls)))
    revocation = {"actor": agents[0].name, "role": "worker"}
    timed(f"revoke with {calls} calls in flight", lambda _: ledger.admin.post("/v1/revocations", revocation), times=1)
    await asyncio.gather(*(client.close() for client in clients))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("log", choices=["kafka", "embedded"])
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--principals", type=int, default=1)
    parser.add_argument("--folder")
    options = parser.parse_args()
    with (
        rig(options.log, options.folder) as ledger,
        httpx.Client(base_url=ledger.url, timeout=120, trust_env=False) as http,
    ):
        ledger.http = http
        ledger.admin = Actor(http, "admin", ledger.admin_token)
        agents = [ledger.add(f"agent-{next(NUMBERS)}") for _ in range(options.principals)]
        until(lambda: not ledger.admin.get("/v1/actions", limit=1)["behind"])
        one_at_a_time(ledger, agents[0], ledger.add(f"lead-{next(NUMBERS)}", "person", "lead"), options.size)
        uvloop.run(many_at_once(ledger, agents[:256], options.size))
        ledger.kill()
