"""The class decides the route: an unclaimed action runs alone, waits for a person, or goes no further."""

from counterfoil_events import action_events as ev
from counterfoil_events import identity, outbound
from counterfoil_events.action import Action
from counterfoil_events.commands import ReportPreconditions
from counterfoil_events.expressions import holds
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, claiming, permits, reconciling
from counterfoil_events.rules.permits import Permit
from counterfoil_events.rules.step import Step
from counterfoil_events.templates import LATER
from counterfoil_events.tool import Tool
from counterfoil_events.transitions import Phase
from counterfoil_events.values import ActionClass, ActorKind

Hold = tuple[str, str]  # a code, and the reason in words
RUN_UNKNOWN = "run_unknown", "an earlier step of its run was closed as unknown"


def route(step: Step, action: Action, reading: ReportPreconditions | None = None) -> None:
    if action.expires_at and step.now >= action.expires_at:
        if action.phase is Phase.PENDING:
            step.emit(action, ev.ActionExpired, code="pending_expired", detail="no person decided in time")
        else:
            step.emit(action, ev.ActionExpired, code="approval_expired", detail="its approval ran out before the claim")
        return
    try:
        permit = permits.permit(step, action)
        _seek_approval(step, action, permit)
        if action.phase is Phase.APPROVED:
            claiming.claim(step, action, permit, reading)
    except Refusal as refusal:
        facts = {"revision": step.authority.revision} | refusal.facts
        step.emit(action, ev.ActionRefused, code=refusal.code, detail=refusal.detail, **facts)
        if action.twin:
            reconciling.prompt(step, step.facts.action(action.twin), action.proposer)


def rehearse(step: Step, action: Action, tool: Tool) -> None:
    reader = claiming.reader(step.authority, action, tool)
    outbound.rehearse(tool, ({"prior": LATER, "version": LATER} if reader else {}) | action.names())
    if reader:
        claiming.locks(action, reader)


def _seek_approval(step: Step, action: Action, permit: Permit) -> None:
    fresh = action.phase is Phase.PROPOSED or action.policy_revision != step.authority.policy_revision
    if action.phase is Phase.PENDING and not fresh:
        return None
    if fresh:
        rehearse(step, action, permit.tool)
    shown = action.approver and action.twin and not fresh
    twin = None if shown else permits.twin(step, action, permit.tool)

    hold: Hold | None
    if fresh and (action.approver or action.phase is Phase.PENDING):
        hold = "policy_changed", "the policy changed while it waited"
    elif twin:
        hold = "twin", f'{twin.id} (key "{twin.proposal.key}") is the same operation'
    elif action.approver and action.proposal.run and _closed_since_approval(step, action):
        hold = RUN_UNKNOWN
    elif action.approver:
        hold = None if _approver_stands(step, action) else ("approver_revoked", f"{action.approver} may not approve it")
    elif fresh and _is_a_persons_undo(step, action):
        return approve(step, action, permit, action.proposer, permit.role)
    else:
        hold = _reason_to_wait(step, action, permit)

    if hold:
        _hold(step, action, permit, hold, twin)
    elif fresh:
        approve(step, action, permit, None, None)
    return None


def approve(step: Step, action: Action, permit: Permit, approver: str | None, role: str | None) -> None:
    """A compensation that a caller runs may wait as long for its worker as an action does for a person."""
    tool = permit.tool
    step.emit(
        action,
        ev.ActionApproved,
        approver=approver,
        role=role,
        digest=action.digest,
        action_class=permit.action_class,
        policy_revision=step.authority.policy_revision,
        expires_at=step.now + (tool.pending_expiry if action.original and not tool.call else tool.approval_expiry),
    )


def _hold(step: Step, action: Action, permit: Permit, hold: Hold, twin: Action | None) -> None:
    revision, twin_id = step.authority.policy_revision, twin.id if twin else None
    digest = identity.digest(
        id=action.id,
        attempt=action.attempt,
        tool=action.proposal.tool,
        target=action.proposal.target,
        fingerprint=action.fingerprint,
        proposer=action.proposer,
        principal=action.principal,
        policy_revision=revision,
        twin=twin_id,
    )
    step.emit(
        action,
        ev.ActionHeld,
        code=hold[0],
        detail=hold[1],
        digest=digest,
        action_class=permit.action_class,
        policy_revision=revision,
        expires_at=action.expires_at if action.phase is Phase.PENDING else step.now + permit.tool.pending_expiry,
        twin=twin_id,
    )


def _closed_since_approval(step: Step, action: Action) -> bool:
    return (
        action.held_for != RUN_UNKNOWN[0] and not action.twin and bool(claiming.run_blocker(step, action, closed=True))
    )


def _approver_stands(step: Step, action: Action) -> bool:
    approver = step.authority.actors.get(action.approver or "")
    return bool(approver and approver.token_serial and access.approving_role(step.authority, approver, action))


def _is_a_persons_undo(step: Step, action: Action) -> bool:
    return action.original is not None and step.authority.actors[action.proposer].kind is ActorKind.PERSON


def _reason_to_wait(step: Step, action: Action, permit: Permit) -> Hold | None:
    """What an approver would not expect comes before the class."""
    tool, kind, stated = permit.tool, permit.action_class, action.proposal.preconditions
    if action.claims and action.claims[-1].cancel:
        return "cancelled_before", "an earlier attempt was cancelled"
    if any(each.version is not None for each in stated) and not claiming.reader(step.authority, action, tool):
        return "precondition_unchecked", "the tool has no precondition query with which to check the version"
    if action.proposal.run and claiming.run_blocker(step, action, closed=True):
        return RUN_UNKNOWN
    if kind is ActionClass.IRREVERSIBLE:
        return "irreversible", "it cannot be undone"
    if kind is ActionClass.COMPENSABLE and not (alone := holds(tool.auto_approve or "false", action.names())):
        why = "its auto_approve rule fails on this payload" if alone is None else "no auto_approve rule holds"
        return "compensable", f"it can be corrected but not erased, and {why}"
    if kind is ActionClass.REVERSIBLE:
        if not stated or any(precondition.version is None for precondition in stated):
            return "reversible", "the proposal states no version"
        if not tool.compensation_tested:
            return "reversible", "the tool has no tested compensation"
    return None
