"""python -m tests.benchmarks.wide kafka|embedded [--size BYTES] [--principals N] [--folder DIR]: time every feature.

Each figure is a median, for one caller, unless it is a rate. `--folder` starts from a ledger that `growth` left.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from contextlib import closing
from itertools import count
from statistics import median

import httpx
import mcp
import uvloop
from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from counterfoil import AsyncClient, Client
from counterfoil.demo.actor import Actor
from counterfoil.demo.process import COUNTERFOIL, until
from tests.benchmarks.rig import payload, rig
from tests.support.topics import Topics, command

MCP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("quick")
server.tool("own")(lambda number, content: "done")
server.run()
"""
NUMBERS = count(time.time_ns() // 10**6 * 10**3)


def timed(name, act, prepare=lambda: None, times=30):
    seconds = []
    for _ in range(times):
        given, began = prepare(), time.perf_counter()
        act(given)
        seconds.append(time.perf_counter() - began)
    report(name, seconds)


def report(name, seconds):
    print(f"{name:44}{median(seconds) * 1000:10.1f} ms", flush=True)


def proposal(tool, size):
    number = next(NUMBERS)
    return {"key": str(number), "tool": tool, "payload": payload(number, size)}


class Features:
    """One method for each interface."""

    def __init__(self, ledger, agent, lead, size):
        self.ledger, self.agent, self.lead, self.size = ledger, agent, lead, size
        self.old = self.made("post")()
        agent.evidence(self.old.id)

    def made(self, tool):
        return lambda: self.agent.propose(proposal(tool, self.size))

    def each(self, interface, times=30, **acts):
        """Each act is given an action that is ready for it."""
        ready = {"approve": "ask", "cancel": "ask", "reconcile": "lost", "undo": "post", "new_evidence": "post"}
        given = {name: self.made(tool) for name, tool in ready.items()} | {
            "propose": lambda: proposal("post", self.size)
        }
        for name, act in acts.items():
            timed(f"{interface}: {name.replace('_', ' ')}", act, given.get(name, lambda: self.old), times)

    def http(self):
        agent, lead, admin = self.agent, self.lead, self.ledger.admin
        self.each(
            "HTTP",
            propose=agent.propose,
            approve=lead.approve,
            cancel=lambda action: agent.do("cancel", action.id),
            reconcile=lambda action: agent.do("reconcile", action.id),
            undo=lambda action: lead.do("undo", action.id),
            new_evidence=lambda action: agent.evidence(action.id),
            evidence=lambda action: agent.evidence(action.id),
            export=lambda action: agent.get(f"/v1/actions/{action.id}/export"),
            list_20=lambda _: agent.get("/v1/actions", limit=20),
            list_by_key=lambda action: agent.get("/v1/actions", key=action.key),
            list_the_inbox=lambda _: lead.get("/v1/actions", status="pending"),
            coverage=lambda _: admin.get("/v1/coverage"),
            add_an_actor=lambda _: self.ledger.add(f"actor-{next(NUMBERS)}"),
        )

    def clients(self):
        for kind in Client, AsyncClient:
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                agent, lead = kind(self.ledger.url, self.agent.token), kind(self.ledger.url, self.lead.token)
                wait = runner.run if kind is AsyncClient else lambda answer: answer
                acts = {
                    "propose": lambda given, agent=agent: agent.propose(**given),
                    "approve": lead.approve,
                    "cancel": agent.cancel,
                    "reconcile": agent.reconcile,
                    "undo": lead.undo,
                    "evidence": agent.evidence,
                    "list_20": lambda _, agent=agent: agent.actions(limit=20),
                }
                self.each(kind.__name__, **{name: lambda x, f=act, w=wait: w(f(x)) for name, act in acts.items()})
                wait(agent.close())
                wait(lead.close())

    def decorator(self):
        with Client(self.ledger.url, self.agent.token) as client:
            own = client.tool("own", key="{number}")(lambda number, content: None)
            self.each("decorator", propose=lambda given: own(given["key"], given["payload"]))

    def proxy(self):
        async def session(*argv):
            env = {"COUNTERFOIL_URL": self.ledger.url, "COUNTERFOIL_TOKEN": self.agent.token}
            async with mcp.Client(mcp.StdioServerParameters(command=argv[0], args=list(argv[1:]), env=env)) as host:
                seconds = []
                for _ in range(30):
                    arguments = {"number": str(next(NUMBERS)), "content": "x" * self.size}
                    began = time.perf_counter()
                    assert not (await host.call_tool("own", arguments)).is_error
                    seconds.append(time.perf_counter() - began)
                return seconds

        server = [sys.executable, "-c", MCP_SERVER]
        report("MCP, without the proxy: call", uvloop.run(session(*server)))
        report("MCP: propose", uvloop.run(session(*COUNTERFOIL, "mcp", "--", *server)))

    def kafka(self):
        topics, name = Topics(self.ledger), f"{self.ledger.prefix}.outcomes"

        def hear(type, data, status):
            topics.publish(self.agent, command(self.agent, data, type))
            while (
                not {"key": data["key"], "status": status}.items() <= json.loads(heard.poll(30).value())["data"].items()
            ):
                pass

        with closing(Consumer(topics.client | {"group.id": "wide"})) as heard:
            heard.assign([TopicPartition(name, n, OFFSET_END) for n in heard.list_topics(name).topics[name].partitions])
            heard.poll(1)
            self.each(
                "Kafka",
                propose=lambda given: hear("action.proposed", given, "settled"),
                cancel=lambda action: hear("action.cancel-requested", {"key": action.key}, "withdrawn"),
            )

    def console(self):
        with httpx.Client(base_url=self.ledger.url, headers={"origin": self.ledger.url}, trust_env=False) as browser:
            browser.post("/console/sign-in", json={"token": self.ledger.admin.token}).raise_for_status()
            self.each(
                "console",
                evidence=lambda action: browser.get(f"/console/actions/{action.id}").raise_for_status(),
                list=lambda _: browser.get("/console/search").raise_for_status(),
            )

    def command_line(self):
        def run(by, *arguments, stdin=None, codes=(0,)):
            env = self.ledger.env | {"COUNTERFOIL_URL": self.ledger.url, "COUNTERFOIL_TOKEN": by.token}
            done = subprocess.run([*COUNTERFOIL, *arguments], env=env, input=stdin, capture_output=True)
            assert done.returncode in codes, done

        agent, lead = self.agent, self.lead
        self.each(
            "command",
            times=3,
            propose=lambda given: run(agent, "propose", "-", stdin=json.dumps(given).encode()),
            approve=lambda action: run(lead, "approve", action.id, "--yes"),
            cancel=lambda action: run(agent, "cancel", action.id),
            reconcile=lambda action: run(agent, "reconcile", action.id),
            undo=lambda action: run(lead, "undo", action.id),
            evidence=lambda action: run(agent, "evidence", action.id),
            export=lambda action: run(agent, "export", action.id),
            list_by_key=lambda action: run(agent, "list", "--key", action.key),
        )


def whole_log(ledger):
    """With the services stopped."""
    events = sum(int(each.splitlines()[1]) for each in ledger.admin.get("/v1/checkpoints")["checkpoints"])
    ledger.kill()
    for name in "rebuild", "replay":
        began = time.perf_counter()
        subprocess.run([*COUNTERFOIL, name, *ledger.where], stdout=subprocess.DEVNULL, check=True)
        print(f"{f'{name} of {events:,} events':44}{time.perf_counter() - began:10.1f} s", flush=True)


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
        features = Features(ledger, agents[0], ledger.add(f"lead-{next(NUMBERS)}", "person", "lead"), options.size)
        for interface in "http", "clients", "decorator", "proxy", "kafka", "console", "command_line":
            if ledger.kafka or interface != "kafka":
                getattr(features, interface)()
        uvloop.run(many_at_once(ledger, agents[:256], options.size))
        whole_log(ledger)
