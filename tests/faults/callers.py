"""Agents who send a command again, under the same key, until it is answered, and note what they are told."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import aiohttp

from counterfoil_events.identity import action_id, partition_of
from tests.faults.deployments import eventually
from tests.support.invariants import Revocation, Told, require

PARTITIONS = range(1, 5)


def _one_in_each_partition(stem):
    names = [f"{stem}-{number}" for number in range(100)]
    found = {partition_of(action_id(name, "any key"), len(PARTITIONS) + 1): name for name in names}
    return [found[number] for number in PARTITIONS]


AGENTS, PROBES = _one_in_each_partition("agent") + _one_in_each_partition("other"), _one_in_each_partition("probe")


class Callers:
    def __init__(self, deployment, history, random):
        self.deployment, self.history, self.random = deployment, history, random
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(20))
        self.tokens, self.agents, self.keys = {}, list(AGENTS), count()
        self.begun, self.proposed, self.codes, self.unknown = 0, [], Counter(), set()
        self.cancel_rate, self.takes = 0.02, [0, 0, 0.05, 0.2]

    async def introduce(self, policy):
        self.tokens["admin"] = (self.deployment.data / "admin.token").read_text().strip()
        await self.post("admin", "/v1/policy", {"toml": policy})
        for name in AGENTS + PROBES:
            actor = await self.post("admin", "/v1/actors", {"name": name, "kind": "agent", "roles": ["worker"]})
            self.tokens[name] = actor["token"]

    async def once(self, name, path, body):
        url, asked_at = self.random.choice(self.deployment.gateways).url + path, time.time()
        async with self.http.post(url, json=body, headers={"authorization": f"Bearer {self.tokens[name]}"}) as response:
            answer = await response.json(content_type=None)
        if not response.ok:
            self.codes[answer["code"]] += 1
        if action := answer if "sequence" in answer else answer.get("action"):
            self.history.answers.append(Told.of(asked_at, action))
            if action["outcome"] == "unknown" and action["tool"] == "credit":
                self.unknown.add(action["id"])
        require(response.status in (200, 201, 403, 503), f"{path} was answered {answer}")
        return response.status, answer

    async def post(self, name, path, body):
        async def answered():
            with suppress(aiohttp.ClientError, TimeoutError):
                status, answer = await self.once(name, path, body)
                return status != 503 and answer

        return await eventually(answered, f"an answer to {path} {body}")

    def proposal(self, tool="credit", takes=0):
        key = f"key-{next(self.keys)}"
        return {"key": key, "tool": tool, "payload": {"for": key, "takes": takes}}

    async def work(self):
        """One action. Some are cancelled on their way, and some are proposed twice."""
        self.begun += 1
        random = self.random
        agent, cancels = random.choice(self.agents), random.random() < self.cancel_rate
        tool = "blind_credit" if random.random() < 0.1 else "credit"
        proposal = self.proposal(tool, 0.5 if cancels else random.choice(self.takes))
        self.proposed.append((agent, proposal))
        if cancels:
            await self.post(agent, "/v1/actions?wait=0", proposal)
            await self.post(agent, "/v1/cancellations", {"key": proposal["key"]})
        answer = await self.post(agent, "/v1/actions", proposal)
        if answer.get("outcome") in ("not_executed", "unknown") or random.random() < 0.02:
            await self.post(agent, "/v1/actions", proposal)

    async def propose_again(self, most):
        """A ledger that has forgotten a key would now run it a second time."""
        chosen = self.random.sample(self.proposed, min(most, len(self.proposed)))
        for start in range(0, len(chosen), 100):
            await asyncio.gather(
                *(self.post(agent, "/v1/actions", each) for agent, each in chosen[start : start + 100])
            )

    async def probe(self):
        """Returns once a new action has been claimed in every partition."""

        async def claimed_for(agent):
            async def claimed():
                return (await self.post(agent, "/v1/actions?wait=0", proposal))["outcome"]

            proposal = self.proposal()
            await eventually(claimed, f"a claim for {agent}")
            self.unknown.add(action_id(agent, proposal["key"]))

        await asyncio.gather(*map(claimed_for, PROBES))

    async def revoke(self):
        """The agent goes on proposing for a second."""
        agent = self.agents[0]
        report = await self.post("admin", "/v1/revocations", {"actor": agent, "role": "worker"})
        reported = frozenset(each["action"]["id"] for each in report["in_flight"] + report["unknown"])
        self.history.revocations.append(Revocation(agent, report["revision"], time.time(), reported))
        await asyncio.sleep(1)
        self.agents.remove(agent)

    async def ask_about_unknowns(self):
        async def all_known():
            asking, self.unknown = list(self.unknown), set()
            for start in range(0, len(asking), 100):
                paths = [f"/v1/actions/{action}/reconcile?wait=5" for action in asking[start : start + 100]]
                await asyncio.gather(*(self.post("admin", path, {}) for path in paths))
            return not self.unknown

        await eventually(all_known, "the unknowns to be resolved")
