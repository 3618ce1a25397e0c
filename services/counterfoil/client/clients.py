"""The two clients."""

import asyncio
import inspect
import logging
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Coroutine, Generator, Mapping
from concurrent.futures import Future
from contextlib import aclosing, closing
from functools import cache, cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

from counterfoil.client.calls import Calls, Details
from counterfoil.client.decorating import Declared, Text
from counterfoil.client.errors import Unavailable
from counterfoil.client.governing import Errors, Job, Steps, drive, drive_async, exceptions, govern, take_on
from counterfoil.client.payloads import as_payload
from counterfoil_projections.published import OutcomeEvent

logger = logging.getLogger("counterfoil")
P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
WORK_SECONDS, ASK_SECONDS = 1, 30


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """In a thread of its own, so a claim stays alive while its function blocks. A fork gets another."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="counterfoil", daemon=True).start()
    return loop


def _submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop_of(os.getpid()))


def _blocking(method: Callable[Concatenate[Calls, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        future = _submit(method(client._calls, *args, **kwargs))
        try:
            return future.result()
        finally:
            future.cancel()

    return call


class Governor:
    """What both clients can do with the caller's own functions."""

    _calls: Calls

    @cached_property
    def _declared(self) -> dict[str, Declared]:
        return {}

    def tool(
        self,
        name: str,
        *,
        key: Text | None = None,
        run: Text | None = None,
        on_behalf_of: Text | None = None,
        status: Callable[..., bool | Awaitable[bool | None] | None] | None = None,
        no_effect: Errors = (),
        ignore: str | Collection[str] = (),
    ) -> Callable[[F], F]:
        """Runs a plain or async function only under a claim. Only a compensation may go without a `key`."""

        def decorate(function: F) -> F:
            texts = {"key": key, "run": run, "on_behalf_of": on_behalf_of}
            given = {setting: text for setting, text in texts.items() if text is not None}
            declared = self._declared[name] = Declared(function, name, given, status, no_effect, ignore)

            def plain(*args: Any, **kwargs: Any) -> Any:
                return drive(govern(self._calls, declared.job(*args, **kwargs)), _submit)

            async def awaited(*args: Any, **kwargs: Any) -> Any:
                return await drive_async(govern(self._calls, declared.job(*args, **kwargs)), _submit)

            return cast(F, wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain))

        return decorate

    def govern_blocking(
        self,
        tool: str,
        payload: Mapping[str, Any],
        function: Callable[[], Any],
        *,
        key: str,
        status: Callable[[], Any] | None = None,
        no_effect: Errors = (),
        **details: Unpack[Details],
    ) -> Any:
        """As `tool`, for one call. A replay gives the stored value as JSON."""
        job = Job(tool, as_payload(payload), key, function, status, exceptions(no_effect), details)
        return drive(govern(self._calls, job), _submit)

    async def govern_async(
        self,
        tool: str,
        payload: Mapping[str, Any],
        function: Callable[[], Any],
        *,
        key: str,
        status: Callable[[], Any] | None = None,
        no_effect: Errors = (),
        **details: Unpack[Details],
    ) -> Any:
        job = Job(tool, as_payload(payload), key, function, status, exceptions(no_effect), details)
        return await drive_async(govern(self._calls, job), _submit)

    def _work(self, once: bool) -> Steps:
        rounds = 0
        while True:
            for name, declared in self._declared.items():
                asking = rounds % (ASK_SECONDS // WORK_SECONDS) == 0
                for filters in [{"status": "approved"}, *([{"stale": "true"}] if asking else [])]:
                    yield from self._work_on(declared, once, tool=name, **filters)
            if once:
                return
            rounds += yield asyncio.sleep(WORK_SECONDS, 1)

    def _work_on(self, declared: Declared, once: bool, **filters: str) -> Steps:
        after = None
        while True:
            try:
                page = yield self._calls.actions(after=after, **filters)
            except Unavailable:
                if once:
                    raise
                return
            for action in filter(lambda each: each.compensates, page.items):
                try:
                    yield from take_on(self._calls, declared.job_for(action.payload), action)
                except Exception as error:
                    logger.warning("%s for %s: %s", action.tool, action.compensates, error)
            if (after := page.next) is None:
                return


class AsyncClient(Calls, Governor):
    """Carries any number of calls at once over one WebSocket."""

    @cached_property
    def _calls(self) -> Calls:  # type: ignore[override]
        return Calls(self.channel.url, self.channel.token, patience=self.channel.patience)

    govern = Governor.govern_async

    async def work(self, *, once: bool = False) -> None:
        """Runs the compensations that wait for this client's tools, until it is cancelled."""
        await drive_async(self._work(once), _submit)

    async def outcomes(self, *, after: str | None = None) -> AsyncGenerator[OutcomeEvent]:
        """All that this token may see, without end: from the first, after an event's `cursor`, or after `"now"`."""
        from counterfoil.client.following import Following  # it loads httpx, which most agents never need

        closed = asyncio.Future[None]()
        self._streams.add(closed)
        try:
            async with aclosing(Following(self.channel, after).awaited()) as items:
                async for item in items:
                    if isinstance(item, OutcomeEvent):
                        yield item
        finally:
            self._streams.remove(closed)
            closed.set_result(None)

    @cached_property
    def _streams(self) -> set[asyncio.Future[None]]:
        return set()

    async def close(self) -> None:
        if self._streams:  # asyncio closes one that was left by `break`, and needs a moment for that
            await asyncio.wait(self._streams, timeout=0.5)
        await self.channel.close()
        if "_calls" in vars(self):
            await asyncio.wrap_future(_submit(self._calls.channel.close()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client(Governor):
    """The same, blocking. Threads can share one."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 15) -> None:
        self._calls = Calls(url, token, patience=patience)

    propose = _blocking(Calls.propose)
    get = _blocking(Calls.get)
    wait = _blocking(Calls.wait)
    approve = _blocking(Calls.approve)
    reject = _blocking(Calls.reject)
    cancel = _blocking(Calls.cancel)
    reconcile = _blocking(Calls.reconcile)
    release = _blocking(Calls.release)
    undo = _blocking(Calls.undo)
    evidence = _blocking(Calls.evidence)
    actions = _blocking(Calls.actions)
    run = _blocking(Calls.run)
    undo_run = _blocking(Calls.undo_run)
    tools = _blocking(Calls.tools)
    govern = Governor.govern_blocking

    def work(self, *, once: bool = False) -> None:
        """Runs the compensations that wait for this client's tools, until it is interrupted."""
        drive(self._work(once), _submit)

    def outcomes(self, *, after: str | None = None) -> Generator[OutcomeEvent]:
        """All that this token may see, without end: from the first, after an event's `cursor`, or after `"now"`."""
        from counterfoil.client.following import Following

        with closing(Following(self._calls.channel, after).blocking()) as items:
            yield from (item for item in items if isinstance(item, OutcomeEvent))

    def close(self) -> None:
        _submit(self._calls.channel.close()).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
