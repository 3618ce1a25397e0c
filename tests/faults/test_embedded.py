import resource

import pytest
import uvloop

from tests.faults import faults
from tests.faults.deployments import Embedded
from tests.faults.run import Run


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a process that already runs")
def test_a_kill_and_a_failing_write_break_no_invariant(tmp_path):
    async def play():
        async with Run(Embedded(tmp_path), seed=0) as run:
            async with run.load(10, trouble_rate=0):
                await run.suffer(faults.fill_the_disk)
                await run.suffer(faults.kill_and_restart_a_ledger)
            await run.judge()

    uvloop.run(play())
