"""Workers that run a tool themselves, through the real client code. They share keys, and they die."""

import asyncio
from contextlib import suppress

from counterfoil.client import errors
from counterfoil.client.calls import Calls
from counterfoil.client.governing import Job, drive_async, govern, take_on
from counterfoil.client.invocation import current_action
from counterfoil.gateway.gateway import Call
from counterfoil.gateway.operations import problem
from counterfoil.gateway.reading import parse_query
from counterfoil.gateway.socket import BY_NAME
from counterfoil_events.advice import view
from counterfoil_events.commands import CancelAction
from counterfoil_events.identity import action_id
from counterfoil_events.refusals import Refusal
from counterfoil_events.views import Problem
from tests.simulation.people import AGENTS
from tests.support.invariants import Seen, Told


class Declined(Exception):
    pass


class Channel:
    def __init__(self, world, agent):
        self.world, self.agent = world, agent

    async def call(self, op, action="", body=None, query="", wait=0):
        people, operation = self.world.people, BY_NAME[op]
        people.commands += 1
        parts = operation.body and operation.body(**body or {}), parse_query(operation.query, query.encode())
        named = action, f"command-{people.commands}"

        async def use(gateway, caller):
            try:
                return await operation.run(gateway, Call(caller, *parts, *named))
            except Refusal as refusal:
                return None if refusal.code == "unavailable" else problem(refusal)

        for _ in range(3):
            asked_at, answer = self.world.loop.time(), await people.through_a_gateway(self.agent, use)
            if isinstance(answer, Problem):
                raise errors.of_problem(answer)
            if answer and op != "holding.question":
                self.world.history.answers.append(Told.of(asked_at, vars(answer)))
            if answer:
                return answer.model_dump(mode="json")
        raise errors.of_code(errors.Unavailable, "unavailable", "no answer")


def worker(world, agent, key=None, payload=None):
    history, random = world.history, world.random
    calls = Calls("http://simulated", "token")
    calls.channel = Channel(world, agent)

    def seen():
        return Seen(current_action().id, current_action().attempt, world.loop.time())

    async def tool():
        """It keeps its promise: no effect later than settle_lag after its lease, if it could not renew that."""
        history.calls.append(seen())
        try:
            await asyncio.sleep(random.uniform(0, 0.9))
        except asyncio.CancelledError:
            history.stops.append(seen())
            raise
        if random.random() < 0.2:
            raise random.choice([Declined, OSError])
        history.effects.append(seen())
        with suppress(asyncio.CancelledError):  # too late to stop
            await asyncio.sleep(random.choice([0, 0, 3]))
        if random.random() < 0.2:
            raise OSError
        return "done"

    async def status():
        landed = any(effect.action == current_action().id for effect in history.effects)
        await asyncio.sleep(random.uniform(0, 2 if world.faulty else 0))
        return landed

    return calls, Job("own", payload, key, tool, status, (Declined,))


async def drive(process, steps):
    with suppress(errors.LedgerError, Declined):
        await drive_async(steps, process.start)


async def run_own_tool(world, key):
    random, agent = world.random, world.random.choice(AGENTS)
    payload = {"amount": random.randrange(3)}

    async def one_worker(delay):
        await asyncio.sleep(delay)
        process = world.new_process()
        if random.random() < 0.4:
            process.trap, process.steps_to_trap = process.kill, random.randrange(40)
        done, _ = await asyncio.wait(
            [process.start(drive(process, govern(*worker(world, agent, key, payload))))], timeout=8
        )
        for task in done:
            task.result()

    async def cancel():
        await asyncio.sleep(random.random())
        if random.random() < 0.3:
            await world.people.tell(agent, CancelAction(), action_id(agent, key))

    await asyncio.gather(cancel(), *map(one_worker, [0, random.choice([0, 0.5]), random.uniform(0, 6)]))


async def ask_about(world, action):
    process = world.new_process()
    await process.start(drive(process, take_on(*worker(world, action.proposer), view(action))))
