"""A short fault run. It has one broker, because three are slow to start: `make faults` has three."""

import asyncio
import time

import pytest
import uvloop

from counterfoil_events.action_events import ActionUnknown
from tests.faults import faults
from tests.faults.callers import PROBES
from tests.faults.deployments import OnKafka
from tests.faults.run import Run
from tests.support.programs import need

pytestmark = [pytest.mark.xdist_group("faults"), pytest.mark.timeout(300), pytest.mark.slow]


async def restart_in_turn(run):
    for service in *run.deployment.ledgers, run.deployment.gateways[0]:
        await service.terminate()
        await service.start()


async def a_rolling_restart_makes_no_unknowns(run):
    run.callers.cancel_rate, run.callers.takes = 0, [0.5, 1]
    async with run.load(20, trouble_rate=0, pause_seconds=0.2):
        await run.suffer(restart_in_turn)
    return {call.action for call in run.history.calls}


async def callers_get_a_prompt_503(run):
    async def ask():
        asked_at = time.monotonic()
        status, problem = await run.callers.once(PROBES[0], "/v1/actions", proposal)
        assert (status, problem["code"]) == (503, "unavailable")
        assert "under the same key, is safe" in problem["remedy"]
        assert time.monotonic() - asked_at < 20  # not left waiting, even on a loaded machine

    proposal = run.callers.proposal()
    await run.suffer(faults.lose_kafka, ask())
    assert (await run.callers.post(PROBES[0], "/v1/actions", proposal))["attempt"] == 1


def test_a_rolling_restart_a_dead_ledger_and_a_dead_kafka(tmp_path):
    """They share one run, because nine processes are slow to start."""

    async def play():
        async with Run(OnKafka(tmp_path, brokers=1), seed=0) as run:
            calm = await a_rolling_restart_makes_no_unknowns(run)
            run.callers.cancel_rate = 0.1
            async with run.load(20, trouble_rate=0.05, pause_seconds=0.2):
                await asyncio.gather(run.suffer(faults.kill_a_ledger), run.callers.revoke())
                await callers_get_a_prompt_503(run)
            await run.judge()
        unknown = {event.originator_id for event in run.history.events(ActionUnknown)}
        assert unknown
        assert not unknown & calm

    need("java", "a local Kafka needs Java 17 or later")
    uvloop.run(play())
