"""A compensation is an action of its own, made once whoever asks. The original follows it in `revoke_window`."""

from counterfoil_events import action_events as ev
from counterfoil_events import identity
from counterfoil_events.action import Action
from counterfoil_events.authority import Actor
from counterfoil_events.commands import UndoAction
from counterfoil_events.proposal import Precondition, Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, proposing, reconciling
from counterfoil_events.rules.step import Step
from counterfoil_events.strict_json import canonical
from counterfoil_events.tool import Tool
from counterfoil_events.transitions import Phase
from counterfoil_events.values import ActionClass, ActorKind, Outcome, RevokeWindow, Version


def undo(step: Step, original: Action, actor: Actor, command: UndoAction) -> Action:
    name = original.proposal.tool
    may_undo = original.phase is not Phase.NEW and step.authority.role_with(actor.grants, "undoes", name)
    if not may_undo:
        access.must_see(step.authority, actor, original)
    if original.outcome is not Outcome.EXECUTED:
        raise Refusal("not_executed", f"this action is {original.outcome or 'not claimed'}")
    tool = step.frozen_tool(original)
    if tool is None or tool.compensation is None:
        raise Refusal("cannot_undo", f"{name} had no compensation when this action ran")
    if not may_undo:
        raise Refusal("forbidden", f"no role of {actor.name} undoes {name}")

    action = step.facts.action(identity.compensation_id(original.id))
    proposal, _ = compensation_of(original, tool, None)
    is_person = actor.kind is ActorKind.PERSON
    if is_person and action.phase is Phase.PENDING:
        step.emit(action, ev.ActionWithdrawn, by=actor.name, code="superseded", detail=f"{actor.name} asked for it too")
    overruled = (
        is_person and action.phase in (Phase.REJECTED, Phase.WITHDRAWN) and action.outcome is not Outcome.UNKNOWN
    )
    if not overruled and not proposing.may_start(step, action, proposal):
        reconciling.prompt(step, action, actor.name)
        return action

    restores = tool.action_class is ActionClass.REVERSIBLE
    proposal, undone = compensation_of(
        original, tool, _version_to_overwrite(original, action, command) if restores else None
    )
    payload = canonical(proposal.payload)
    proposing.start(step, action, proposal, payload, proposer=actor.name, principal=actor.name, original=undone)
    return action


def compensation_of(original: Action, tool: Tool, version: Version | None) -> tuple[Proposal, ev.Original]:
    assert tool.compensation
    asked, record = original.proposal, original.names().get("record")
    restores = tool.action_class is ActionClass.REVERSIBLE
    stated = (Precondition(record=record, version=version if restores else None),) if restores or record else ()
    proposal = Proposal(
        key=f"undo:{original.id}",
        tool=tool.compensation,
        target=asked.target,
        payload=asked.payload,
        preconditions=stated,
    )
    known = {"reference": original.reference, "receipt": original.receipt, "prior": original.prior}
    return proposal, ev.Original(id=original.id, key=asked.key, tool=asked.tool, restores=restores, **known)


def _version_to_overwrite(original: Action, compensation: Action, command: UndoAction) -> Version:
    if original.version_after is not None:
        if command.version is not None and str(command.version) != str(original.version_after):
            detail = f"version: the write left version {original.version_after}, and an undo erases no later change"
            raise Refusal("invalid", detail)
        return original.version_after
    version = compensation.names().get("version") if command.version is None else command.version
    if version is None:
        raise Refusal("version_required", "no reply told which version this write left")
    return version


def follow(step: Step, compensation: Action, undone: ev.Original) -> None:
    if compensation.outcome is Outcome.EXECUTED:
        window = RevokeWindow.UNDONE if undone.restores else RevokeWindow.CORRECTED
    elif not compensation.unresolved:
        window = RevokeWindow.FAILED
    elif any(claim.outcome is Outcome.UNKNOWN and 200 <= (claim.code or 0) < 300 for claim in compensation.claims):
        window = RevokeWindow.AWAITING_TARGET
    else:
        window = RevokeWindow.UNACKNOWLEDGED
    original = step.facts.action(undone.id)
    if original.revoke_window is not window:
        step.emit(original, ev.UndoProgressed, compensation=compensation.id, revoke_window=window)
