"""One run: processes, a target and callers, through faults and then through calm, to the judge."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager
from random import Random

from counterfoil.auditing.replay import Replay
from counterfoil.log import seals
from counterfoil_events.rules.calls import GRACE
from counterfoil_projections.folding import PROJECTORS, open_tables
from tests.faults.callers import PARTITIONS, Callers
from tests.faults.deployments import eventually
from tests.faults.target import LAG, TIMEOUT, Target
from tests.support.invariants import History, judge, require

MOST_ACTIONS = 2_000_000


class Run:
    def __init__(self, deployment, seed):
        self.deployment, self.random, self.history = deployment, Random(seed), History()
        self.target, self.faults, self.takeovers = Target(self.history, Random(seed)), Counter(), []

    async def __aenter__(self):
        self.callers = Callers(self.deployment, self.history, Random(self.random.random()))
        try:
            await self.target.start()
            await self.deployment.start(self.target.policy)
            await self.callers.introduce(self.target.policy)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        self.deployment.close()
        self.target.server.close()
        await self.callers.http.close()

    @asynccontextmanager
    async def load(self, callers, trouble_rate=0.01, pause_seconds=0):
        async def call():
            while not over and self.callers.begun < MOST_ACTIONS:
                await self.callers.work()
                await asyncio.sleep(pause_seconds)

        over, self.target.trouble_rate = False, trouble_rate
        async with asyncio.TaskGroup() as group:
            for _ in range(callers):
                group.create_task(call())
            yield
            over = True
        self.target.trouble_rate = 0

    async def until_begun(self, actions):
        while self.callers.begun < min(actions, MOST_ACTIONS):
            await asyncio.sleep(0.05)

    async def suffer(self, fault, *arguments):
        """Returns the seconds from the fault's mending until work went on."""
        await self.until_begun(self.callers.begun + 20)
        self.faults[fault.__name__] += 1
        await fault(self, *arguments)
        mended_at = time.monotonic()
        await self.callers.probe()
        resumed_at = time.monotonic()
        await asyncio.gather(*(service.ready() for service in self.deployment.services))
        return resumed_at - mended_at

    async def judge(self):
        """By then a call whose sender died has been given up."""
        await self.callers.propose_again(5000)
        last_call = self.history.calls[-1].at
        await self.callers.ask_about_unknowns()
        await asyncio.sleep(last_call + TIMEOUT + LAG + GRACE.total_seconds() + 0.5 - time.time())
        log, ends = self.deployment.open_log(), {}
        try:
            ledger = await seals.first_record(log)
            for number in PARTITIONS:
                batches = [batch async for batch in seals.Reader(ledger, number, 0).catch_up(log)]
                self.history.log[number] = [value for batch in batches for value in batch.values]
                ends[number] = batches[-1].end
            replay = Replay(log, ledger)
            self.history.unlawful = (await replay.run(await replay.ends())).unlawful
        finally:
            await log.close()
        for name in PROJECTORS:
            self.history.tables[name] = tables = open_tables(name, self.deployment.data / "layers" / f"{name}.db")

            async def caught_up(tables=tables):
                return ends == {number: position.offset for number, position in tables.positions().items()}

            await eventually(caught_up, f"the {name} projector to catch up")
        try:
            await asyncio.to_thread(judge, self.history)
        finally:
            for tables in self.history.tables.values():
                tables.close()
        for service in self.deployment.services:
            require("Traceback" not in service.output.read_text(), f"{service.output} has a traceback")
