"""The way in: a command goes to its rule, and then the action moves on as far as it can."""

from datetime import timedelta

from counterfoil_events import action_events as ev
from counterfoil_events import commands as cmd
from counterfoil_events.action import Action
from counterfoil_events.effects import Ask
from counterfoil_events.proposal import Proposal
from counterfoil_events.rules import (
    access,
    approving,
    calls,
    cancelling,
    holding,
    proposing,
    reconciling,
    routing,
    undoing,
)
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import UNCLAIMED, Phase
from counterfoil_events.values import UNDO_OPEN, Abortable, CancelState

POLICY_LOST = "the log lost its policy"


def decide(step: Step, request: cmd.Request) -> Action:
    """Returns the action to answer with, or raises a Refusal."""
    action, command = step.facts.action(request.subject), request.command
    if request.caller:
        action = _obey(step, action, request, request.caller)
    elif isinstance(command, cmd.ReportCall):
        calls.call_ended(step, action, command)
    elif isinstance(command, cmd.ReportQuery):
        reconciling.query_ended(step, action, command)
    elif isinstance(command, cmd.ReportStop):
        cancelling.stop_answered(step, action, command)
    advance(step, action, command if isinstance(command, cmd.ReportPreconditions) else None)
    return action


def _obey(step: Step, action: Action, request: cmd.Request, caller: cmd.Caller) -> Action:
    authority = step.authority
    actor = authority.identify(caller)
    match command := request.command:
        case Proposal():
            proposing.propose(step, action, actor, command, request.published_at)
        case cmd.ApproveAction():
            approving.approve(step, action, actor, command)
        case cmd.RejectAction():
            approving.reject(step, action, actor, command)
        case cmd.CancelKey():
            cancelling.cancel_key(step, action, actor, command)
        case cmd.CancelAction():
            access.must_handle(authority, actor, action)
            cancelling.cancel(step, action, actor.name, on_disconnect=command.on_disconnect)
        case cmd.ReconcileAction():
            access.must_handle(authority, actor, action)
            reconciling.reconcile(step, action, actor, command)
        case cmd.ReleaseAction():
            access.must_see(authority, actor, action)
            reconciling.release(step, action, actor, command)
        case cmd.UndoAction():
            return undoing.undo(step, action, actor, command)
        case cmd.Held() | cmd.BeginQuery() | cmd.AnswerQuery():
            holding.obey(step, action, actor, command)
        case _:
            access.must_see(authority, actor, action)
    return action


def advance(step: Step, action: Action, reading: cmd.ReportPreconditions | None = None) -> None:
    """Does whatever the action's state and the time call for. Doing it twice changes nothing."""
    if action.phase in UNCLAIMED:
        routing.route(step, action, reading)
    if action.calling:
        calls.watch(step, action)
    for claim in action.claims:
        if claim.cancel in (CancelState.REQUESTED, CancelState.UNKNOWN):
            cancelling.follow(step, action, claim)
    if (wait := reconciling.until_next_query(step, action)) is not None and wait <= timedelta(0):
        reconciling.prompt(step, action, None)
    if action.original:
        undoing.follow(step, action, action.original)


def doubt(step: Step, action: Action, by: str) -> None:
    """After the log came back shorter: an action that looks unclaimed may have been sent."""
    tool = step.authority.tool_at(action.proposal.tool, action.policy_revision)
    if action.phase in UNCLAIMED and tool:
        span = {"deadline": step.now + tool.timeout, "settle_lag": tool.settle_lag}
        step.emit(
            action,
            ev.ActionDoubted,
            by=by,
            policy_revision=action.policy_revision,
            status_query=bool(tool.status),
            **span,
        )
    elif action.phase in UNCLAIMED:
        step.emit(action, ev.ActionWithdrawn, by=by, code="cancelled", detail=POLICY_LOST)
    calls.lose(step, action, "the log came back shorter")


def until_next_advance(step: Step, action: Action) -> timedelta | None:
    if action.phase is Phase.IN_FLIGHT:
        return action.claims[-1].deadline - step.now
    waits = [calls.until_given_up(step, action, claim) for claim in action.claims if claim.ended_at is None]
    if action.expires_at:
        waits.append(action.expires_at - step.now)
    if (wait := reconciling.until_next_query(step, action)) is not None:
        waits.append(wait)
    return min(waits, default=None)


def wait_is_over(step: Step, action: Action, request: cmd.Request) -> bool:
    """For an action that is still open. A cancel brings it to rest at once if its tool cannot stop."""
    if isinstance(request.command, cmd.Held):
        return holding.wait_is_over(action, request.command)
    if isinstance(until := request.until, int):
        return action.sequence > until
    if until != "rest":
        still_open = action.calling if until == "call" else action.unresolved or action.revoke_window in UNDO_OPEN
        return not still_open and all(claim.cancel is not CancelState.REQUESTED for claim in action.claims)
    if step.busy(action, Ask):
        return False
    if action.phase is Phase.APPROVED:
        tool = step.authority.policy.tools.get(action.proposal.tool)
        return tool is None or tool.call is None
    last = action.claims[-1] if action.claims else None
    if last and last.cancel and last.attempt == action.attempt:
        return last.abortable is not Abortable.YES or last.cancel is not CancelState.REQUESTED
    return action.phase is not Phase.IN_FLIGHT
