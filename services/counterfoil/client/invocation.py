"""One run of a caller's tool: propose, claim, keep alive, report. It lives on the client's own loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from secrets import token_hex
from typing import Any

from counterfoil.client import errors
from counterfoil.client.calls import Calls, Details
from counterfoil.client.errors import LedgerError, Refused, Stopped
from counterfoil.client.payloads import as_json
from counterfoil_events.identity import held_ticket
from counterfoil_events.values import Abortable, Json, Outcome, RevokeWindow, Status
from counterfoil_events.views import ActionView, Hold

logger = logging.getLogger("counterfoil")
FIRST_SIGN_OF_LIFE_SECONDS = 0.2  # most tools have returned by then, and cost no event
WAIT_SECONDS = 30
CURRENT: ContextVar["Invocation"] = ContextVar("invocation")


def current_action() -> ActionView:
    """Inside a tool: the action that it runs for. Its `id` makes a good idempotency key."""
    return CURRENT.get().action


def stop_if_asked() -> None:
    """Inside a tool that is `abortable`: raises Stopped if the action was cancelled."""
    if CURRENT.get().must_stop:
        raise Stopped


def _now() -> float:
    return asyncio.get_running_loop().time()


class Invocation:
    action: ActionView

    def __init__(self, calls: Calls, *, has_status: bool) -> None:
        self._calls, self._has_status = calls, has_status
        self._holder = token_hex(16)
        self._keeping: asyncio.Task[None] | None = None
        self._claiming: asyncio.Task[Any] | None = None
        self._sure_since = 0.0
        """When it last asked for a lease, if it has."""
        self.must_stop = False
        self.on_stop: Callable[[], Any] = lambda: None

    async def interruptibly(self, claim: Callable[[], Awaitable[bool]]) -> bool:
        self._claiming = asyncio.current_task()
        return await claim()

    async def give_up(self) -> None:
        """Its caller left before the function began. An offer that still stands must not become a claim."""
        if self._claiming:
            self._claiming.cancel()
        if self._sure_since:
            with suppress(LedgerError):
                if (await self._calls.get(self.action)).status is Status.APPROVED:
                    await self.abandon()
                report = {
                    "holder": self._holder,
                    "outcome": Outcome.NOT_EXECUTED,
                    "reason": "the tool was never started",
                }
                await self._calls.act("holding.end", self.action, report)
        if self._keeping:
            self._keeping.cancel()

    async def begin(self, tool: str, payload: Json, key: str | None, details: Details) -> bool:
        """Whether it now holds the claim. If not, `action` says why."""
        self.action = await self._calls.propose(tool, payload, key=key, **details)
        return await self.claim()

    async def claim(self) -> bool:
        if self.action.status is Status.APPROVED:
            offer = {"holder": self._holder, "attempt": self.action.attempt, "status_query": self._has_status}
            self._sure_since = _now()
            self.action = await self._calls.act("holding.claim", self.action, offer, WAIT_SECONDS)
        while (hold := self.action.hold) and hold.ticket == held_ticket(self._holder):
            if _now() - self._sure_since > hold.lease_seconds / 2:
                self._sure_since = _now()  # the answer was slow, so the lease may have run out on its way
                self.action = await self._calls.act("holding.keep_alive", self.action, {"holder": self._holder})
                continue
            self._keeping = asyncio.create_task(self._keep_alive(hold))
            return True
        while self.action.hold:  # another worker runs it, and its value will be ours
            await asyncio.sleep(0.05 if self.action.cancel else 0)
            self.action = await self._calls.wait(self.action, WAIT_SECONDS, until="rest")
        return False

    async def _keep_alive(self, hold: Hold) -> None:
        await asyncio.sleep(min(FIRST_SIGN_OF_LIFE_SECONDS, hold.lease_seconds / 3))
        pause, cancelled = min(hold.lease_seconds / 3, WAIT_SECONDS), False
        while True:
            began = _now()
            with suppress(LedgerError):
                action = await self._calls.act("holding.keep_alive", self.action, {"holder": self._holder}, pause)
                if action.cancel and not cancelled:
                    cancelled, self.must_stop = True, hold.abortable is Abortable.YES
                    if self.must_stop:
                        self.on_stop()
            await asyncio.sleep(began + pause - _now())

    async def end(self, outcome: Outcome, reason: str, value: Any = None, *, stopped: bool = False) -> None:
        """A report that cannot be delivered leaves the action unknown. It takes nothing from the caller."""
        report: Json = {"holder": self._holder, "outcome": outcome, "reason": reason, "stopped": stopped}
        try:
            try:
                self.action = await self._calls.act("holding.end", self.action, report | {"value": as_json(value)})
            except (Refused, ValueError, TypeError, RecursionError):
                report["reason"] = f"{reason} a value that cannot be stored"
                self.action = await self._calls.act("holding.end", self.action, report)
        except LedgerError as error:
            logger.warning("%s ended as %s, and the ledger could not be told: %s", self.action.id, outcome, error)
        finally:
            if self._keeping:
                self._keeping.cancel()

    async def abandon(self) -> None:
        """Its caller has stopped waiting."""
        with suppress(LedgerError):
            await self._calls.act("actions.cancel", self.action, {"on_disconnect": True})

    async def question(self) -> Json | None:
        """None for an action that the ledger itself called, and so asks about."""
        with suppress(Refused):
            return dict(await self._calls.channel.call("holding.question", self.action.id))
        return None

    async def answer(self, question: Json, said: object) -> None:
        outcome = Outcome.EXECUTED if said is True else Outcome.NOT_EXECUTED if said is False else Outcome.UNKNOWN
        words, kind = f"says {outcome}", type(said).__name__
        if not isinstance(said, bool | None):
            words = f"raised {kind}" if isinstance(said, Exception) else f"returned a {kind}, not True, False or None"
            logger.warning("%s stays unknown: its status function %s", self.action.id, words)
        report = {"question": question, "outcome": outcome, "reason": f"the caller's status function {words}"}
        self.action = await self._calls.act("holding.answer", self.action, report)

    def stored_value(self) -> Any:
        action = self.action
        if (
            action.outcome is Outcome.EXECUTED
            and not action.conflict
            and action.revoke_window in (None, RevokeWindow.FAILED)
        ):
            return action.receipt
        raise errors.of_action(action)
