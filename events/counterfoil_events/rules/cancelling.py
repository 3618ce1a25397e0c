"""Before the claim a cancel withdraws the action. After it, a cancel is a process with its own evidence."""

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action, Claim
from counterfoil_events.authority import Actor
from counterfoil_events.commands import CancelKey, ReportStop
from counterfoil_events.effects import Stop
from counterfoil_events.rules import access
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import RETRYABLE, UNCLAIMED, Phase
from counterfoil_events.values import Abortable, CancelState, Outcome


def cancel_key(step: Step, action: Action, actor: Actor, command: CancelKey) -> None:
    principal = command.on_behalf_of or actor.name
    if actor.name != action.proposer:
        access.delegation(step.authority, principal, actor.name)
    if action.phase is Phase.NEW:
        step.emit(action, ev.ActionForestalled, by=actor.name, key=command.key, principal=principal)
    else:
        access.must_handle(step.authority, actor, action)
        cancel(step, action, actor.name, on_disconnect=False)


def cancel(step: Step, action: Action, by: str, *, on_disconnect: bool) -> None:
    """Between attempts it spends the key too, because it may have overtaken the proposal that it was meant for."""
    last = action.claims[-1] if action.claims else None
    answered = last is not None and last.attempt == action.attempt and last.cancel is not None
    between_attempts = action.phase in RETRYABLE or action.code == "disconnected"
    if action.phase in UNCLAIMED or (between_attempts and not on_disconnect and not answered):
        code, detail = (
            ("disconnected", "its caller went away") if on_disconnect else ("cancelled", f"{by} cancelled it")
        )
        step.emit(action, ev.ActionWithdrawn, by=by, code=code, detail=detail)
    for claim in action.claims:
        finished = claim is last and action.phase is Phase.SETTLED and not on_disconnect
        if claim.cancel is None and (claim.ended_at is None or claim.outcome is Outcome.UNKNOWN or finished):
            asked = {"by": by, "on_disconnect": on_disconnect, "abortable": claim.abortable}
            step.emit(action, ev.CancelRequested, attempt=claim.attempt, **asked)


def stop_answered(step: Step, action: Action, report: ReportStop) -> None:
    for claim in action.claims:
        if claim.attempt == report.attempt and claim.cancel and claim.stop_acknowledged is None:
            step.emit(action, ev.StopAnswered, **dict(report))


def follow(step: Step, action: Action, claim: Claim) -> None:
    state, reason = _state(action, claim)
    if state is CancelState.CONFIRMED:
        step.emit(action, ev.CancelConfirmed, attempt=claim.attempt, reason=reason)
    elif state is CancelState.UNKNOWN and claim.cancel is CancelState.REQUESTED:
        step.emit(action, ev.CancelUnknown, attempt=claim.attempt, reason=reason)
    elif state is CancelState.REQUESTED and _stop_is_owed(claim) and not step.busy(action, Stop):
        tool = step.authority.tool_at(action.proposal.tool, claim.policy_revision)
        if tool and tool.cancel:
            step.effects.append(Stop(action.id, tool, action.names(), claim.attempt))
        elif claim.ended_at:
            unheard = ReportStop(
                attempt=claim.attempt, acknowledged=False, reason="its call ended with no word of a stop"
            )
            stop_answered(step, action, unheard)
            follow(step, action, claim)


def _stop_is_owed(claim: Claim) -> bool:
    return claim.abortable is Abortable.YES and claim.stop_acknowledged is None


def _state(action: Action, claim: Claim) -> tuple[CancelState, str]:
    abortable = claim.abortable is Abortable.YES
    if abortable and action.outcome is Outcome.EXECUTED:
        return CancelState.UNKNOWN, "the tool finished before the request to stop reached it"
    if _stop_is_owed(claim) or (claim.ended_at is None and not claim.overdue):
        return CancelState.REQUESTED, ""
    if not claim.returned:
        return CancelState.UNKNOWN, "the call has not returned"
    if not abortable:
        return CancelState.CONFIRMED, "the call returned, though the tool is not abortable"
    if claim.failed_first:
        return CancelState.UNKNOWN, "the call had already failed when it was asked to stop"
    if claim.stop_acknowledged:
        return CancelState.CONFIRMED, "the tool acknowledged the stop, and its call returned no success"
    return CancelState.UNKNOWN, "the call returned, but the tool never acknowledged the stop"
