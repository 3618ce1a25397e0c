"""Agents, a lead and an admin, who do at random what users do, and note what they are told."""

import asyncio
import json

from counterfoil.gateway.gateway import Call
from counterfoil.keys import sign
from counterfoil.log.port import LogUnavailable
from counterfoil_events import commands as cmd
from counterfoil_events.identity import action_id, compensation_id
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from tests.simulation.target import POLICY
from tests.support.invariants import Revocation, Told

AGENTS = ["agent-1", "agent-2", "agent-3"]
PATIENCE = 4


class People:
    def __init__(self, world):
        self.world, self.random, self.history = world, world.random, world.history
        self.callers, self.proposals, self.commands = {}, {}, 0

    async def introduce(self, keeper):
        await keeper.change(cmd.ApplyPolicy(toml=POLICY), None)
        kinds = {"admin": ("person", "admin"), "lead": ("person", "lead")} | dict.fromkeys(AGENTS, ("agent", "worker"))
        for name, (kind, role) in kinds.items():
            await keeper.change(cmd.AddActor(name=name, kind=kind, roles=[role]), None)
            self.callers[name] = cmd.Caller(name, keeper.state.actors[name].token_serial)

    async def through_a_gateway(self, name, use):
        """None if no answer came, or a refusal did."""
        nodes = [node for node in self.world.nodes if node.is_up]
        if not nodes:
            return None
        node, caller = self.random.choice(nodes), self.callers[name]

        async def serve():
            try:
                await node.gateway.authenticate(self.world.keys.token(*caller))
                return await use(node.gateway, caller)
            except (Refusal, LogUnavailable) as refusal:
                self.world.count(f"refused {getattr(refusal, 'code', 'unavailable')}")

        done, _ = await asyncio.wait([node.process.start(serve())], timeout=PATIENCE)
        return done.pop().result() if done else None

    async def tell(self, name, command, subject, wait=0):
        """Sends it once more, under the same id, if no answer comes."""
        self.commands += 1
        command_id = self.random.choice([None, f"command-{self.commands}"])

        def use(gateway, caller):
            if command is None:
                return gateway.inspect(caller, subject, wait)
            return gateway.order(Call(caller, None, None, command_id=command_id), command, subject, wait)

        for _ in range(2 if command_id else 1):
            asked_at = self.world.loop.time()
            if answer := await self.through_a_gateway(name, use):
                self.history.answers.append(Told.of(asked_at, vars(answer.action)))
                return answer.action
        return None

    def publish(self, name, kind, data):
        self.commands += 1
        value = json.dumps({"type": kind, "source": name, "id": str(self.commands), "data": data}).encode()
        headers = [("signature", sign(self.world.keys.token(*self.callers[name]).encode(), value))]
        for _ in range(self.random.choice([1, 1, 2])):
            self.world.kafka.store("commands", self.random.randrange(self.world.partitions), [(None, value, headers)])

    async def work(self, agent):
        """One operation, from its proposal to whatever its agent and others then do about it."""
        random = self.random
        tool = random.choice(["credit", "credit", "credit", "update", "upsert", "email"])
        key = f"key-{len(self.proposals)}"
        data = {"key": key, "tool": tool, "payload": {"amount": random.choice([1, 1, random.randrange(100)])}}
        if tool == "update":
            data["preconditions"] = [{"record": "r", "version": self.world.target.record["version"]}]
        if random.random() < 0.3:
            data["run"] = "run"
        subject, proposal = action_id(agent, key), Proposal(**data)
        self.proposals[subject] = agent
        moves = ["propose"] * 4 + ["publish", "look", "look", "reconcile", "reconcile", "cancel", "undo", "release"]
        seen = None
        for move in [random.choice(["propose"] * 8 + ["publish"] * 3 + ["cancel"]), *random.choices(moves, k=4)]:
            wait = random.choice([0, 0, 3])
            if seen and seen.status == "pending" and random.random() < 0.8:
                decision = cmd.ApproveAction(digest=seen.digest) if random.random() < 0.9 else cmd.RejectAction()
                seen = await self.tell("lead", decision, subject, wait)
            elif move == "publish":
                self.publish(agent, "action.proposed", data)
            elif move == "cancel" and random.random() < 0.3:
                self.publish(agent, "action.cancel-requested", {"key": key})
            elif move == "undo":
                self.proposals[compensation_id(subject)] = "lead"
                await self.tell("lead", cmd.UndoAction(version=self.world.target.record["version"]), subject, wait)
            elif move == "release":
                release = cmd.ReleaseAction(note="nobody knows", reason="checked_elsewhere", evidence="ticket")
                await self.tell("admin", release, subject)
            else:
                orders = {"propose": proposal, "reconcile": cmd.ReconcileAction(), "cancel": cmd.CancelKey(key=key)}
                seen = await self.tell(agent, orders.get(move), subject, wait)
            await asyncio.sleep(random.choice([0.05, 0.3, 2]) * random.random())

    async def revoke(self, agent):
        revoke = cmd.Revoke(actor=agent, role="worker", cancel_in_flight=self.random.random() < 0.5)
        if done := await self.through_a_gateway("admin", lambda g, caller: g.router.administer(revoke, caller, None)):
            reported = frozenset(action for answer in done[1] for action in (*answer.in_flight, *answer.unknown))
            self.history.revocations.append(Revocation(agent, done[0], self.world.loop.time(), reported))

    async def change_the_policy(self):
        policy = cmd.ApplyPolicy(toml=POLICY.replace("< 90", "< 80"))
        await self.through_a_gateway("admin", lambda gateway, caller: gateway.router.administer(policy, caller, None))
