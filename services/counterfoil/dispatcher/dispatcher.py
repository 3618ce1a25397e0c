"""Runs errands, and sees that each report reaches whoever owns the partition by then."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping

import httpx

from counterfoil.clock import Clock
from counterfoil.dispatcher.errands import Errand
from counterfoil_events.commands import Report, Request
from counterfoil_events.effects import Effect, Send

logger = logging.getLogger("counterfoil")
Deliver = Callable[[Request], Awaitable[None]]


class Dispatcher:
    def __init__(self, transport: httpx.AsyncBaseTransport, variables: Mapping[str, str], clock: Clock) -> None:
        self._transport, self._variables, self._clock = transport, variables, clock
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls: set[asyncio.Task[None]] = set()

    def start(self, effect: Effect, decided_at: float, deliver: Deliver) -> None:
        """`decided_at` is on the monotonic clock, and a claim's deadline counts from it."""
        task = asyncio.create_task(self._run(effect, decided_at, deliver))
        tasks = self._calls if type(effect) is Send else self._tasks
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    async def _run(self, effect: Effect, decided_at: float, deliver: Deliver) -> None:
        try:
            report: Report = await Errand(effect, self._transport, self._variables).run(self._clock, decided_at)
        except Exception:
            logger.exception("%s for %s broke, so it reports nothing", type(effect).__name__, effect.action)
        else:
            await deliver(Request(report, effect.action))

    @property
    def calls_in_flight(self) -> int:
        return len(self._calls)

    async def drain(self) -> None:
        """Until every call has ended, and its report has been delivered."""
        while self._calls:
            await asyncio.wait(self._calls)

    async def close(self) -> None:
        tasks = self._calls | self._tasks
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._transport.aclose()
