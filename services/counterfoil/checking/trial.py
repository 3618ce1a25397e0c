"""Tries the two claims on which a verdict rests: that the status query tells the truth, and that the undo undoes."""

import os
from collections.abc import AsyncIterator
from secrets import token_hex
from typing import Any, NamedTuple

import httpx

from counterfoil.clock import Clock
from counterfoil.dispatcher.errands import Errand
from counterfoil.dispatcher.transport import SendOnceTransport
from counterfoil_events import identity, outbound
from counterfoil_events.action import Action
from counterfoil_events.commands import Question, ReportPreconditions, Verdict
from counterfoil_events.effects import Ask, Effect, ReadPreconditions, Send
from counterfoil_events.policy import Policy
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules.undoing import compensation_of
from counterfoil_events.strict_json import difference
from counterfoil_events.templates import holes
from counterfoil_events.tool import Tool
from counterfoil_events.values import Outcome


class Finding(NamedTuple):
    claim: str
    holds: bool | None
    """None when it could not be tried."""
    seen: str


class Sandbox(SendOnceTransport):
    """Every request goes to the sandbox, whichever host the policy names."""

    def __init__(self, url: httpx.URL) -> None:
        super().__init__()
        self._url = url

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.url = request.url.copy_with(scheme=self._url.scheme, host=self._url.host, port=self._url.port)
        request.headers["host"] = self._url.netloc.decode()
        return await super().handle_async_request(request)


class Trial:
    def __init__(self, policy: Policy, sandbox: Sandbox) -> None:
        self._policy, self._sandbox, self._clock = policy, sandbox, Clock()

    async def run(self, sample: Proposal) -> AsyncIterator[Finding]:
        tool = self._policy.tools.get(sample.tool)
        if tool is None or tool.call is None:
            raise Refusal("invalid", f"tool: the policy has no tool {sample.tool} with a call")
        key = f"check-{token_hex(8)}"
        action = Action(identity.action_id("check", key), proposal=sample.model_copy(update={"key": key}))
        before = await self._read(tool, action)
        action.prior, action.version_before = before.prior, next(iter(before.versions), None)
        async for finding in self._call(sample.tool, tool, action):
            yield finding
        if action.outcome is not Outcome.EXECUTED or not tool.compensation:
            return

        between = await self._read(tool, action)
        version = next(iter(between.versions), None) if action.version_after is None else action.version_after
        proposal, original = compensation_of(action, tool, version)
        undo = Action(identity.compensation_id(action.id), proposal=proposal, original=original)
        async for finding in self._call(tool.compensation, self._policy.tools[tool.compensation], undo):
            yield finding
        claim = f"{tool.compensation} restores the record"
        if not tool.precondition:
            yield Finding(claim, None, f"{sample.tool} has no precondition query with which to read it")
        elif not _change(before, between):
            yield Finding(
                f"{sample.tool} changes the record", False, "it reads as before: choose a sample that changes it"
            )
        elif undo.outcome is Outcome.EXECUTED:
            change = _change(before, await self._read(tool, action))
            yield Finding(claim, not change, f"it was {change}" if change else "it reads as it did before the call")

    async def _call(self, name: str, tool: Tool, action: Action) -> AsyncIterator[Finding]:
        if not tool.call:
            yield Finding(f"{name} succeeds", None, "it has no call")
            return
        try:
            outbound.rehearse(tool, action.names())
        except Refusal as refusal:
            if not action.original:
                raise
            yield Finding(f"{name} can be sent", False, f"{refusal.detail}, so the sample's effect still stands")
            return
        yield await self._ask(f"before {name}, its status query says no", tool, action, Outcome.NOT_EXECUTED)
        send = Send(action.id, tool, action.names(), 1, "check", self._clock.now() + tool.timeout)
        reply: Verdict = (await self._do(send)).verdict
        after = await self._ask(f"after {name}, its status query says yes", tool, action, Outcome.EXECUTED)
        landed = reply.outcome is Outcome.EXECUTED or (reply.outcome is Outcome.UNKNOWN and bool(after.holds))
        yield Finding(f"{name} succeeds", landed, reply.reason)
        if landed:
            action.outcome, action.reference = Outcome.EXECUTED, reply.reference
            action.receipt, action.version_after = reply.receipt, reply.version
            yield after
            if tool.status:
                key = f"check-{token_hex(8)}"
                other = Action(
                    identity.action_id("check", key), proposal=action.proposal.model_copy(update={"key": key})
                )
                other.original, other.prior, other.version_before = action.original, action.prior, action.version_before
                claim = f"for a call that was never sent, that of {name} does not say yes"
                found = await self._ask(claim, tool, other, Outcome.EXECUTED)
                named = {path.partition(".")[0] for path in holes(tool.status, "path")}
                asks_by_name = not found.holds or not named or not named.isdisjoint(("id", "key"))
                yield Finding(claim, not found.holds if asks_by_name else None, found.seen)

    async def _ask(self, claim: str, tool: Tool, action: Action, truth: Outcome) -> Finding:
        if not tool.status:
            return Finding(claim, None, "it has no status query")
        question = Question(began=self._clock.now(), claims=1, final=True, policy_revision=0)
        answer: Verdict = (await self._do(Ask(action.id, tool, action.names(), question))).verdict
        return Finding(claim, answer.outcome is truth, answer.reason)

    async def _read(self, tool: Tool, action: Action) -> ReportPreconditions:
        if not tool.precondition:
            return ReportPreconditions(sequence=0)
        reading: ReportPreconditions = await self._do(ReadPreconditions(action.id, tool, {}, 0, [action.names()], True))
        if reading.error:
            raise Refusal("precondition_unanswerable", reading.error)
        return reading

    async def _do(self, effect: Effect) -> Any:
        return await Errand(effect, self._sandbox, os.environ).run(self._clock, self._clock.monotonic())


def _change(first: ReportPreconditions, now: ReportPreconditions) -> str | None:
    """How the record differs, apart from its version."""

    def without_version(was: Any, is_now: Any) -> Any:
        if isinstance(was, dict) and isinstance(is_now, dict):
            return {name: without_version(was.get(name), value) for name, value in is_now.items()}
        return (
            was if first.versions != now.versions and (was, is_now) == (first.versions[0], now.versions[0]) else is_now
        )

    return difference(first.prior, without_version(first.prior, now.prior), ("prior",))
