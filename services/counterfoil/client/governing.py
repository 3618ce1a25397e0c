"""Runs a caller's function under a claim.

The steps are written once, as a generator that yields what it needs done. One small driver runs it for a plain
function and one for an async function, so the function itself always runs where it was called.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from counterfoil.client.calls import Calls, Details
from counterfoil.client.errors import Refused, Stopped, Unknown
from counterfoil.client.invocation import CURRENT, Invocation
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Json, Outcome, Status
from counterfoil_events.views import ActionView

Steps = Generator[Coroutine[Any, Any, Any] | Callable[[], Any], Any, Any]
"""A coroutine is for the client's loop, and is finished even if the caller leaves.
 A function is the caller's own, and is called in place."""
Submit = Callable[[Coroutine[Any, Any, Any]], Future[Any]]
Errors = type[BaseException] | Collection[type[BaseException]]


def exceptions(given: Errors) -> tuple[type[BaseException], ...]:
    """Checked at once, because a wrong one would show only after the function had run."""
    kinds = tuple(given) if isinstance(given, Collection) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("no_effect takes classes of exception, as in (InvalidAddress,)")
    return kinds


@dataclass
class Job:
    tool: str
    payload: Json
    key: str | None
    run: Callable[[], Any]
    status: Callable[[], Any] | None = None
    no_effect: tuple[type[BaseException], ...] = ()
    details: Details = field(default_factory=Details)
    restore: Callable[[Any], Any] = lambda value: value
    """Makes a stored value into what the function would have returned."""


def govern(calls: Calls, job: Job) -> Steps:
    invocation = Invocation(calls, has_status=job.status is not None)
    begin = partial(invocation.begin, job.tool, job.payload, job.key, job.details)
    try:
        holds = yield from _claiming(invocation, begin)
    except Refused as refused:
        if not (refused.action and refused.action.twin and job.status):
            raise
        invocation.action = yield calls.get(refused.action.twin)
        if invocation.action.payload != job.payload or not (yield from _ask(invocation, job)):
            raise
        if (first := invocation.action).outcome is Outcome.EXECUTED:
            raise Refused(refused.code, f"{first.id} is the same operation", first.advice, refused.action) from None
        holds = yield from _claiming(invocation, begin)
    if not holds and (yield from _ask(invocation, job)) and invocation.action.status is Status.RELEASED:
        holds = yield from _claiming(invocation, begin)
    if holds:
        return (yield from _run(invocation, job))
    value = invocation.stored_value()
    return None if value is None else job.restore(value)


def take_on(calls: Calls, job: Job, action: ActionView) -> Steps:
    """For a compensation that somebody else asked for."""
    invocation = Invocation(calls, has_status=job.status is not None)
    invocation.action = action
    if not (yield from _ask(invocation, job)) and (yield from _claiming(invocation, invocation.claim)):
        yield from _run(invocation, job)


def _claiming(invocation: Invocation, claim: Callable[[], Awaitable[bool]]) -> Steps:
    try:
        return (yield invocation.interruptibly(claim))
    except (asyncio.CancelledError, KeyboardInterrupt):
        yield invocation.give_up()
        raise


def _ask(invocation: Invocation, job: Job) -> Steps:
    """Returns whether it asked."""
    action = invocation.action
    if not job.status or action.outcome is not Outcome.UNKNOWN or action.hold:
        return False
    if (question := (yield invocation.question())) is None:
        return False
    outer = CURRENT.set(invocation)
    try:
        said = yield job.status
    except Exception as error:
        said = error
    finally:
        CURRENT.reset(outer)
    yield invocation.answer(question, said)
    return True


def _run(invocation: Invocation, job: Job) -> Steps:
    """Only an error's type goes on the record, because its message could hold a secret."""
    outer = CURRENT.set(invocation)
    try:
        value = yield job.run
    except BaseException as error:
        harmless, stopped = isinstance(error, job.no_effect), isinstance(error, Stopped) and invocation.must_stop
        if not isinstance(error, Exception):
            yield invocation.abandon()
        reason = f"the tool raised {type(error).__name__}"
        yield invocation.end(Outcome.NOT_EXECUTED if harmless else Outcome.UNKNOWN, reason, stopped=stopped)
        if harmless or not isinstance(error, Exception):
            raise
        action = invocation.action
        advice = Refusal("unavailable", "").advice if action.hold else action.advice
        raise Unknown("unknown", f'{action.id} (key "{action.key}"): {reason}', advice, action) from error
    finally:
        CURRENT.reset(outer)
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        yield invocation.end(Outcome.UNKNOWN, "the tool returned a generator")
        raise TypeError(f"{job.tool} returned a generator, whose work would come after its claim has ended")
    yield invocation.end(Outcome.EXECUTED, "the tool returned", value)
    return value


def drive(steps: Steps, submit: Submit) -> Any:
    resume: Callable[[Any], Any] = steps.send
    result: Any = None
    while True:
        try:
            step = resume(result)
        except StopIteration as done:
            return done.value
        try:
            result = step() if callable(step) else submit(step).result()
            resume, result = steps.send, _finish(result) if inspect.iscoroutine(result) else result
        except BaseException as error:
            resume, result = steps.throw, error


def _finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """On a loop of its own: this thread may have one running, and the client's must never run a caller's code."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, _stoppable(coroutine)).result()


async def drive_async(steps: Steps, submit: Submit) -> Any:
    resume: Callable[[Any], Any] = steps.send
    result: Any = None
    while True:
        try:
            step = resume(result)
        except StopIteration as done:
            return done.value
        try:
            doing = _stoppable(step()) if callable(step) else asyncio.shield(asyncio.wrap_future(submit(step)))
            resume, result = steps.send, await doing
        except BaseException as error:
            resume, result = steps.throw, error


async def _stoppable(result: Any) -> Any:
    """A cancel at the ledger becomes the cancelling of the function's task."""
    if not inspect.isawaitable(result):
        return result
    invocation, loop, task = CURRENT.get(), asyncio.get_running_loop(), asyncio.ensure_future(result)
    invocation.on_stop = lambda: loop.call_soon_threadsafe(task.cancel)
    try:
        return await task
    except asyncio.CancelledError:
        caller = asyncio.current_task()
        if invocation.must_stop and caller and not caller.cancelling():
            raise Stopped from None
        raise
