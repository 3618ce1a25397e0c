"""A person's decision. It binds what they were shown, and the first one wins."""

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action
from counterfoil_events.authority import Actor
from counterfoil_events.commands import ApproveAction, RejectAction
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, permits, routing
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import STATUS, Phase


def approve(step: Step, action: Action, actor: Actor, command: ApproveAction) -> None:
    role = _may_decide(step, action, actor)
    permit = permits.permit(step, action)
    if permit.tool.second_person and actor.name == action.principal:
        raise Refusal("own_action", f"{action.proposal.tool} needs a second person, and {actor.name} is its principal")
    if command.digest != action.digest:
        raise Refusal("digest_mismatch", "this digest is not that of the action as it stands. Nothing was approved.")
    routing.approve(step, action, permit, actor.name, role)


def reject(step: Step, action: Action, actor: Actor, command: RejectAction) -> None:
    _may_decide(step, action, actor)
    step.emit(action, ev.ActionRejected, by=actor.name, reason=command.reason)


def _may_decide(step: Step, action: Action, actor: Actor) -> str:
    access.must_see(step.authority, actor, action)
    role = access.approving_role(step.authority, actor, action)
    if role is None:
        raise Refusal("forbidden", f"only a person whose role approves {action.proposal.tool} may decide")
    if actor.name == action.proposer:
        raise Refusal("own_action", f"{actor.name} proposed this action")
    if action.phase is Phase.PENDING:
        routing.route(step, action)  # it may have expired, or the policy changed, since it was shown
    if action.phase is not Phase.PENDING:
        decision = f"{action.approver} approved it" if action.approver else action.detail or "the policy approved it"
        raise Refusal("already_decided", f"{decision}, and it is now {STATUS[action.phase]}")
    return role
