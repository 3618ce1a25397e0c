"""What a call's reply, or its silence, does to the action. No clock ever releases a claim."""

from datetime import timedelta

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action, Claim
from counterfoil_events.commands import ReportCall, Verdict
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import Phase
from counterfoil_events.values import Json, Outcome, overall

NEVER_REPORTED = "its sender never reported, and would have closed the call by now"
GRACE = timedelta(seconds=1)  # for a living sender to report that it closed the call


def call_ended(step: Step, action: Action, report: ReportCall) -> None:
    claim = next((claim for claim in action.claims if claim.ticket == report.ticket), None)
    verdict = report.verdict
    if claim is None or claim.returned:
        return
    ending: Json = {"attempt": claim.attempt, "reason": verdict.reason, "code": verdict.code}
    ending["returned"] = report.returned
    others = overall([other.outcome for other in action.claims if other is not claim])
    nothing_else_landed = others in (None, Outcome.NOT_EXECUTED)

    if verdict.outcome is Outcome.EXECUTED and action.outcome is not Outcome.EXECUTED:
        settle(step, action, verdict, denied=claim.outcome is Outcome.NOT_EXECUTED, source="call", **ending)
    elif verdict.outcome is Outcome.NOT_EXECUTED and claim.outcome is Outcome.UNKNOWN and nothing_else_landed:
        step.emit(action, ev.ActionReleased, source="call", **ending)
    else:
        details = {"outcome": verdict.outcome, "reference": verdict.reference, "version": verdict.version}
        denied = claim.outcome is Outcome.NOT_EXECUTED
        step.emit(action, ev.CallEnded, **ending, **details)
        if verdict.outcome is Outcome.EXECUTED and denied:
            conflict(
                step, action, f"attempt {claim.attempt} had been released as not executed, and then {verdict.reason}"
            )
        if verdict.outcome is Outcome.NOT_EXECUTED and claim.outcome is Outcome.EXECUTED and nothing_else_landed:
            conflict(step, action, f"a query said executed, and then {verdict.reason}")
        if claim is action.claims[-1]:
            lose(step, action, verdict.reason)


def settle(step: Step, action: Action, verdict: Verdict, *, denied: bool, **ending: object) -> None:
    """Word of an effect outranks an earlier denial, and the contradiction goes on the record."""
    evidence = {"reference": verdict.reference, "receipt": verdict.receipt, "version": verdict.version}
    step.emit(action, ev.ActionSettled, **ending, **evidence)
    if denied:
        conflict(step, action, f"it had been released as not executed, and then {verdict.reason}")


def conflict(step: Step, action: Action, detail: str) -> None:
    if not action.conflict:
        step.emit(action, ev.ActionConflicted, detail=detail)


def lose(step: Step, action: Action, reason: str) -> None:
    if action.phase is Phase.IN_FLIGHT:
        step.emit(action, ev.ActionUnknown, reason=reason)


def watch(step: Step, action: Action) -> None:
    if action.phase is Phase.IN_FLIGHT and step.now >= action.claims[-1].deadline:
        lose(step, action, "no reply came before the deadline")
    for claim in action.claims:
        if claim.ended_at is None and step.now > claim.deadline and until_given_up(step, action, claim) <= timedelta(0):
            step.emit(action, ev.CallEnded, attempt=claim.attempt, outcome=Outcome.UNKNOWN, reason=NEVER_REPORTED)


def until_given_up(step: Step, action: Action, claim: Claim) -> timedelta:
    """Another machine's clock made the deadline, so the owner also waits the whole span on its own."""
    closes_at = claim.deadline + claim.settle_lag + GRACE
    return max(closes_at - step.now, claim.lease + claim.settle_lag + GRACE - step.facts.watched(action))
