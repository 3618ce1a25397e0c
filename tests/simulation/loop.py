"""An event loop whose time is virtual, and whose processes can be killed or frozen between any two awaits."""

import asyncio
import heapq
from contextvars import Context, ContextVar
from datetime import UTC, datetime, timedelta

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
CURRENT = ContextVar("process", default=None)


class Process:
    """It is also its own clock. Whatever its tasks start belongs to it too."""

    def __init__(self, loop):
        self.loop, self.context = loop, Context()
        self.context.run(CURRENT.set, self)
        self.died_at = self.frozen_at = self.trap = None
        self.skew = 0.0
        self.steps_to_trap = 0
        self._held = []

    def now(self):
        return EPOCH + timedelta(seconds=self.loop.time() + self.skew)

    def monotonic(self):
        return self.loop.time()

    def start(self, coroutine):
        return self.loop.create_task(coroutine, context=self.context.copy())

    def kill(self):
        self.died_at = self.loop.time()

    def freeze(self):
        self.frozen_at = self.loop.time()

    def thaw(self):
        self.frozen_at = None
        self.loop._ready.extend(self._held)
        self._held = []

    def step(self, handle):
        if self.died_at is not None or self.frozen_at is not None:
            self._held.append(handle)
            return
        handle._run()
        self.steps_to_trap -= 1
        if self.trap and self.steps_to_trap <= 0:
            trap, self.trap = self.trap, None
            Context().run(trap)


class Loop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now, self._tearing_down = 0.0, False
        self.tasks = []
        """Kept, or the collector would run a dead process's `finally` blocks."""

    def time(self):
        return self._now

    def create_task(self, coroutine, **options):
        self.tasks.append(task := super().create_task(coroutine, **options))
        return task

    def _write_to_self(self):
        pass

    def _timer_handle_cancelled(self, handle):
        pass

    def _run_once(self):
        ready, timers = self._ready, self._scheduled
        if not ready:
            self._now = max(self._now, timers[0]._when)
        while timers and timers[0]._when <= self._now:
            ready.append(heapq.heappop(timers))
        for _ in range(len(ready)):
            handle = ready.popleft()
            if not handle._cancelled:
                process = handle._context.get(CURRENT)
                process.step(handle) if process else handle._run()

    def tear_down(self, processes):
        self.set_exception_handler(lambda *_: None)
        for process in processes:
            process.died_at = process.trap = None
            process.thaw()
        while pending := [task for task in self.tasks if not task.done()]:
            for task in pending:
                task.cancel()
            self.run_until_complete(asyncio.wait(pending, timeout=0.001))
        for task in self.tasks:
            task.cancelled() or task.exception()
        self.run_until_complete(self.shutdown_asyncgens())
        self.close()
