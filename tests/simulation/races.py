"""Races that are too narrow to leave to chance, each played out step by step. The invariants judge them too."""

import asyncio

from counterfoil.gateway.gateway import Call
from counterfoil.ledger import turns
from counterfoil_events import commands as cmd
from counterfoil_events.identity import action_id
from counterfoil_events.proposal import Proposal
from tests.simulation import faults
from tests.simulation.node import Node
from tests.support.invariants import Told

AGENT = "agent-1"
ID = action_id(AGENT, "key")
RACES = []


def race(play):
    RACES.append(play)
    return play


def credit(amount=1, key="key"):
    return Proposal(key=key, tool="credit", payload={"amount": amount})


async def owner_with_a_standby(world):
    world.nodes.append(Node(world, {}))
    await asyncio.sleep(4)
    number = world.nodes[0].router.partition_of(ID)
    return next(node for node in world.nodes if node.ledger.partitions[number].serving)


async def depose(world, owner):
    """It is frozen, and another takes over. Nobody asks it anything until it is put back."""
    owner.process.freeze()
    world.nodes.remove(owner)
    await faults.drop_from_group(world, owner)
    await asyncio.sleep(1.5)


async def wake(world, owner):
    owner.process.thaw()
    world.nodes.append(owner)
    await asyncio.sleep(1)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


def order(owner, command, subject=ID, wait=0):
    call = Call(owner.world.people.callers[AGENT], None, None)
    return owner.process.start(owner.gateway.order(call, command, subject, wait))


@race
async def a_deposed_owner_does_not_say_never_claimed(world):
    owner = await owner_with_a_standby(world)
    waiting = await world.people.tell(AGENT, credit(99), ID)
    await depose(world, owner)
    assert (await world.people.tell("lead", cmd.ApproveAction(digest=waiting.digest), ID, 3)).outcome == "executed"

    asked_at = world.loop.time()
    looking = owner.process.start(owner.gateway.inspect(world.people.callers[AGENT], ID))
    await wake(world, owner)
    world.history.answers.append(Told.of(asked_at, vars((await looking).action)))


@race
async def a_sender_that_wakes_after_its_deadline_sends_nothing(world):
    owner = await owner_with_a_standby(world)

    def freeze_once_it_has_claimed():
        owner.process.trap = freeze_once_it_has_claimed
        if owner.ledger.dispatcher.calls_in_flight:
            owner.process.trap = None
            owner.process.freeze()

    freeze_once_it_has_claimed()
    order(owner, credit())
    await until(lambda: owner.process.frozen_at)
    owner.process.skew = -60  # so that only the monotonic clock can tell it
    await depose(world, owner)
    await asyncio.sleep(6)
    assert (await world.people.tell(AGENT, cmd.ReconcileAction(), ID, 3)).status == "released"
    await wake(world, owner)


@race
async def c3_a_frozen_ledger_wakes_and_every_command_comes_again(world):
    owner = await owner_with_a_standby(world)
    world.people.publish(AGENT, "action.proposed", credit().model_dump(exclude_none=True))
    await until(lambda: world.history.calls)
    await depose(world, owner)
    await wake(world, owner)
    await asyncio.sleep(3)
    before = await world.people.tell(AGENT, None, ID)
    await faults.redeliver(world)
    await asyncio.sleep(2)
    assert (before.outcome, len(world.history.calls)) == ("executed", 1)
    assert await world.people.tell(AGENT, None, ID) == before


@race
async def a_call_outlives_its_partitions_owner_and_makes_no_unknown(world):
    owner = await owner_with_a_standby(world)
    world.target.troubles = iter([0.3])
    order(owner, credit())
    await until(lambda: world.history.calls)
    await faults.leave(world, owner, world.nodes.index(owner))
    await asyncio.sleep(1.5)
    assert (await world.people.tell(AGENT, None, ID)).outcome == "executed"
    assert not any(b"action.unknown" in record.value for n in (1, 2) for record in world.kafka.topics["events", n])


@race
async def an_old_proposal_starts_no_second_attempt(world):
    world.target.troubles = iter([429])
    world.people.publish(AGENT, "action.proposed", credit().model_dump(exclude_none=True))
    await asyncio.sleep(2)
    await faults.redeliver(world)
    await asyncio.sleep(2)
    action = await world.people.tell(AGENT, None, ID)
    assert (action.status, action.attempt, len(world.history.calls)) == ("released", 1, 1)


@race
async def an_old_grant_undoes_no_revocation(world):
    async def grant():
        command = cmd.GrantRole(actor=AGENT, role="worker")
        await world.people.through_a_gateway("admin", lambda g, caller: g.router.administer(command, caller, "once"))

    await world.people.revoke(AGENT)
    await grant()
    await world.people.revoke(AGENT)
    await grant()
    world.history.revocations.pop(0)
    assert (await world.people.tell(AGENT, credit(), ID, 3)).code == "grant_revoked"


@race
async def a_no_comes_before_a_late_effect(world):
    world.target.troubles = iter(["cut, and lands late"])
    await world.people.tell(AGENT, credit(), ID, 3)
    await asyncio.sleep(3)


@race
async def a_cancel_overtakes_its_proposal(world):
    await world.people.tell(AGENT, cmd.CancelKey(key="key"), ID)
    assert (await world.people.tell(AGENT, credit(), ID, 3)).status == "withdrawn"
    assert not world.history.calls


@race
async def a_revocation_overtakes_a_precondition_read(world):
    world.target.troubles = iter([0.9])
    update = Proposal(key="key", tool="update", payload={"amount": 1}, preconditions=[{"record": "r", "version": 1}])
    assert (await world.people.tell(AGENT, update, ID)).status == "approved"
    await world.people.revoke(AGENT)
    await asyncio.sleep(2)
    assert ((await world.people.tell(AGENT, None, ID)).code, world.history.calls) == ("grant_revoked", [])


@race
async def a_no_about_one_attempt_does_not_release_the_next(world):
    upsert = Proposal(key="key", tool="upsert")
    world.target.troubles = iter([503, 0.1, 0.1, 0.1])
    await world.people.tell(AGENT, upsert, ID, 3)
    await asyncio.sleep(0.95)
    world.target.troubles = iter(["late reply", "cut"])
    await until(lambda: world.counts["target late reply"])
    await asyncio.sleep(0.3)
    assert (await world.people.tell(AGENT, upsert, ID, 3)).attempt == 2
    await asyncio.sleep(1)


@race
async def a_slow_target_stalls_no_other_and_no_claim_waits(world):
    slots, turns.SLOTS = turns.SLOTS, 1
    try:
        world.target.troubles = iter([0.9])
        await world.people.tell(AGENT, credit(), ID)
        await until(lambda: world.history.calls)
        queued = await world.people.tell(AGENT, credit(2, "queued"), action_id(AGENT, "queued"))
        other = await world.people.tell(AGENT, Proposal(key="other", tool="upsert"), action_id(AGENT, "other"), 3)
        assert (queued.status, other.status) == ("approved", "settled")
        assert [effect.action for effect in world.history.effects] == [other.id]
        await asyncio.sleep(2)
    finally:
        turns.SLOTS = slots


@race
async def a_stop_that_the_tool_never_acknowledged_is_no_abort(world):
    world.target.stopped.add((ID, 1))
    world.target.troubles = iter([0.5, 503])
    await world.people.tell(AGENT, credit(), ID)
    await until(lambda: world.history.calls)
    await world.people.tell(AGENT, cmd.CancelAction(), ID, 3)
