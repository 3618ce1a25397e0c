"""Each effect, done once, and turned into its report. Nothing that holds a credential gets past here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx
from pydantic_core import from_json, to_json

from counterfoil.clock import Clock
from counterfoil.dispatcher.exchange import Exchange, NoReply
from counterfoil.dispatcher.striking import strike
from counterfoil_events import outbound, replies
from counterfoil_events.commands import Report, ReportCall, ReportPreconditions, ReportQuery, ReportStop, Verdict
from counterfoil_events.effects import Ask, Effect, ReadPreconditions, Send, Stop
from counterfoil_events.expressions import FAILED, evaluate
from counterfoil_events.replies import Reply
from counterfoil_events.values import Json, Outcome

EXCERPT_LENGTH = 200


class Errand:
    def __init__(self, effect: Effect, transport: httpx.AsyncBaseTransport, variables: Mapping[str, str]) -> None:
        self.effect, self.tool = effect, effect.tool
        self._transport, self._variables = transport, variables
        self._credentials = frozenset(variables.get(name, "") for name in self.tool.variables)

    async def run(self, clock: Clock, decided_at: float) -> Report:
        match effect := self.effect:
            case Send():
                return await self._send(effect, clock, decided_at + self.tool.timeout.total_seconds())
            case Ask():
                return await self._ask(effect)
            case Stop():
                return await self._stop(effect)
            case ReadPreconditions():
                return await self._read(effect)
        raise TypeError(effect)

    async def _send(self, send: Send, clock: Clock, deadline: float) -> ReportCall:
        """Both clocks are read at the first byte: a machine's sleep stops the one, and the other can jump."""

        def build() -> outbound.Outbound:
            request = outbound.call(self.tool, send.names, self._variables)
            request.headers["counterfoil-attempt"] = str(send.attempt)
            request.headers["counterfoil-deadline"] = send.deadline.isoformat()
            if send.traceparent:
                request.headers["traceparent"] = send.traceparent
            return request

        left = deadline - clock.monotonic()
        exchange = Exchange(self._transport, lambda: clock.monotonic() < deadline and clock.now() < send.deadline)
        try:
            reply = await self._exchange(exchange, build, left, left + self.tool.settle_lag.total_seconds())
        except NoReply as silence:
            outcome, reason = (Outcome.UNKNOWN, "") if silence.sent else (Outcome.NOT_EXECUTED, "nothing was sent: ")
            verdict = Verdict(outcome=outcome, reason=reason + silence.reason)
            return ReportCall(ticket=send.ticket, verdict=verdict, returned=False)
        verdict = self._fit_for_the_log(replies.read_reply(self.tool, reply, send.names))
        return ReportCall(ticket=send.ticket, verdict=verdict, returned=True)

    async def _ask(self, ask: Ask) -> ReportQuery:
        try:
            reply = await self._query(self.tool.status, ask.names)
            verdict = self._fit_for_the_log(replies.read_answer(self.tool, reply, ask.names))
        except NoReply as silence:
            verdict = Verdict(outcome=Outcome.UNKNOWN, reason=silence.reason)
        return ReportQuery(question=ask.question, verdict=verdict)

    async def _stop(self, stop: Stop) -> ReportStop:
        headers = {self.tool.idempotency_header.lower(): stop.action, "counterfoil-attempt": str(stop.attempt)}
        try:
            reply = await self._query(self.tool.cancel, stop.names, headers)
        except NoReply as silence:
            return ReportStop(attempt=stop.attempt, acknowledged=False, reason=silence.reason)
        stopped = reply.ok and reply.field("status") == "stopped"
        reason = f"the target answered {reply.code}{self._excerpt(reply.field('status'))}"
        return ReportStop(attempt=stop.attempt, acknowledged=stopped, reason=reason)

    async def _read(self, read: ReadPreconditions) -> ReportPreconditions:
        report = partial(ReportPreconditions, sequence=read.sequence)
        answers = []
        for names in read.records:
            try:
                reply = await self._query(self.tool.precondition, names)
            except NoReply as silence:
                return report(error=f"the precondition could not be read: {silence.reason}")
            if not reply.ok:
                return report(error=f"the precondition query was answered {reply.code}")
            answers.append((reply, names))
        versions = [replies.version_in(self.tool, reply, names) for reply, names in answers]
        prior = _storable(evaluate(self.tool.prior, answers[0][0].names(answers[0][1]))) if read.keep_prior else None
        if prior is FAILED:
            return report(error="the prior state is not in the precondition's answer, or is too large to keep")
        if self._strike([prior, versions]) != [prior, versions]:
            return report(error="the prior state holds a credential; choose what to keep with the tool's prior setting")
        return report(versions=tuple(versions), prior=prior)

    async def _query(self, endpoint: str | None, names: Json, headers: dict[str, str] | None = None) -> Reply:
        def build() -> outbound.Outbound:
            request = outbound.bare(self.tool, endpoint or "", names, self._variables)
            request.headers.update({"cache-control": "no-cache"} | (headers or {}))
            return request

        seconds = self.tool.timeout.total_seconds()
        return await self._exchange(Exchange(self._transport), build, seconds, seconds)

    async def _exchange(self, exchange: Exchange, build: Callable[[], outbound.Outbound], *seconds: float) -> Reply:
        try:
            return await exchange.run(build, *seconds)
        except NoReply as silence:
            raise NoReply(self._strike(silence.reason)[:500], sent=silence.sent) from None
        finally:
            self._credentials = self._credentials.union(exchange.logins)

    def _fit_for_the_log(self, verdict: Verdict) -> Verdict:
        """A receipt that cannot be kept is left out, and changes no verdict."""
        receipt = _storable(verdict.receipt)
        receipt = None if receipt is FAILED else self._strike(receipt)
        if verdict.outcome is not Outcome.EXECUTED:
            return verdict.model_copy(update={"receipt": None, "reason": verdict.reason + self._excerpt(receipt)})
        if not self._credentials and receipt == verdict.receipt:
            return verdict
        # Half of a reference or a version would send an undo to the wrong place.
        spoilt = {
            name: None for name in ("reference", "version") if self._strike(value := vars(verdict)[name]) != value
        }
        return verdict.model_copy(update={"receipt": receipt} | spoilt)

    def _excerpt(self, value: Any) -> str:
        return "" if value is None else f": {to_json(self._strike(value)).decode()[:EXCERPT_LENGTH]}"

    def _strike(self, value: Any) -> Any:
        return strike(value, self._credentials) if self._credentials else value


def _storable(value: Any) -> Any:
    """As it will read back from the log. CEL can give values that JSON lacks."""
    try:
        encoded = to_json(value, inf_nan_mode="null")
        return from_json(encoded) if len(encoded) <= replies.MAX_KEPT_BYTES else FAILED
    except ValueError:
        return FAILED
