"""Each fault strikes, lasts a while and is mended. One at a time, but the next may come before the last has healed."""

import asyncio
import os
import resource
import signal
import time

from tests.faults.callers import PROBES


async def _frozen(run, victim):
    """For less than it takes to be given up for dead, or for more."""
    os.kill(victim.pid, signal.SIGSTOP)
    try:
        await asyncio.sleep(run.random.choice([1, 4, 9]))
    finally:
        os.kill(victim.pid, signal.SIGCONT)


async def _killed(victim):
    victim.kill()
    await victim.start()


async def _brokers_killed(run, brokers, meanwhile):
    for broker in brokers:
        os.kill(broker.pid, signal.SIGKILL)
    await meanwhile
    await run.deployment.start_brokers(brokers)


async def _cut_off(run, victim):
    with run.deployment.network.without(victim.pid, silently=run.random.random() < 0.5):
        await asyncio.sleep(run.random.choice([1, 4, 9]))


async def _resumed(run):
    died_at = time.monotonic()
    await run.callers.probe()
    run.takeovers.append(time.monotonic() - died_at)


async def kill_a_ledger(run):
    """It stays dead until the other has taken over."""
    victim = run.random.choice(run.deployment.ledgers)
    victim.kill()
    await _resumed(run)
    await victim.start()


async def kill_and_restart_a_ledger(run):
    victim = run.random.choice(run.deployment.ledgers)
    victim.kill()
    await asyncio.gather(_resumed(run), victim.start())


async def kill_a_gateway(run):
    await _killed(run.random.choice(run.deployment.gateways))


async def kill_a_projector(run):
    await _killed(run.random.choice(run.deployment.projectors))


async def kill_a_broker(run):
    await run.deployment.leaders()
    await _brokers_killed(run, [run.random.choice(run.deployment.brokers)], asyncio.sleep(0))


async def lose_a_leader(run):
    """It stays dead until work goes on without it."""
    await _brokers_killed(run, [run.random.choice(await run.deployment.leaders())], run.callers.probe())


async def freeze_a_ledger(run):
    await _frozen(run, run.random.choice(run.deployment.ledgers))


async def freeze_a_gateway(run):
    await _frozen(run, run.random.choice(run.deployment.gateways))


async def freeze_a_projector(run):
    await _frozen(run, run.random.choice(run.deployment.projectors))


async def freeze_a_broker(run):
    await _frozen(run, run.random.choice(await run.deployment.leaders()))


async def cut_off_a_ledger(run):
    await _cut_off(run, run.random.choice(run.deployment.ledgers))


async def cut_off_a_gateway_or_projector(run):
    await _cut_off(run, run.random.choice(run.deployment.gateways + run.deployment.projectors[:2]))


async def restart_everything(run):
    for service in run.deployment.services:
        service.kill()
    await _brokers_killed(run, run.deployment.brokers, asyncio.sleep(0))
    await run.deployment.start_services()


async def lose_kafka(run, meanwhile=None):
    await _brokers_killed(run, run.deployment.brokers, meanwhile or asyncio.sleep(6))


async def fill_the_disk(run):
    """No write to any file succeeds, until a caller has been told so."""
    (victim,) = run.deployment.ledgers
    usual = resource.prlimit(victim.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(victim.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    status, problem = await run.callers.once(PROBES[0], "/v1/actions", run.callers.proposal())
    assert (status, problem["code"]) == (503, "unavailable")
    resource.prlimit(victim.pid, resource.RLIMIT_FSIZE, usual)


ON_KAFKA = [
    kill_a_ledger,
    kill_and_restart_a_ledger,
    kill_a_gateway,
    kill_a_projector,
    kill_a_broker,
    lose_a_leader,
    freeze_a_ledger,
    freeze_a_gateway,
    freeze_a_projector,
    freeze_a_broker,
    cut_off_a_ledger,
    cut_off_a_gateway_or_projector,
    restart_everything,
    lose_kafka,
]
