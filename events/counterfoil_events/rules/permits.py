"""The checks that an action must pass when it is proposed, and again in the step that claims it."""

from typing import NamedTuple

from counterfoil_events.action import Action
from counterfoil_events.authority import Right
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access
from counterfoil_events.rules.marks import run_mark
from counterfoil_events.rules.step import Step
from counterfoil_events.tool import Tool
from counterfoil_events.values import ActionClass


class Permit(NamedTuple):
    tool: Tool
    action_class: ActionClass
    role: str
    grant_revision: int
    delegation_revision: int | None


def permit(step: Step, action: Action) -> Permit:
    """Whatever is not granted is refused."""
    authority, proposal = step.authority, action.proposal
    tool = authority.policy.tools.get(proposal.tool)
    if tool is None:
        raise Refusal("tool_unknown", f"the policy has no tool {proposal.tool}")
    proposer = authority.actors.get(action.proposer)
    if proposer is None or proposer.token_serial is None:
        raise Refusal("token_withdrawn", f"{action.proposer} no longer has a token")
    delegated = access.delegation(authority, action.principal, action.proposer)

    principal = authority.actors[action.principal]
    right: Right = "undoes" if action.original else "tools"
    subject = action.original.tool if action.original else proposal.tool
    role = authority.role_with(principal.grants, right, subject)
    if role is None:
        if lost := authority.role_with(principal.revoked, right, subject):
            revision = principal.revoked[lost]
            detail = f"{principal.name} lost the role {lost} at revision {revision}"
            raise Refusal("grant_revoked", detail, role=lost, revision=revision)
        raise Refusal("not_granted", f"no role of {principal.name} has {subject} in its {right}")

    if proposal.classification and proposal.classification.is_below(tool.action_class):
        raise Refusal("class_lowered", f"{proposal.tool} is {tool.action_class}, not {proposal.classification}")
    if proposal.compensation not in (None, tool.compensation):
        raise Refusal("compensation_mismatch", f"the compensation of {proposal.tool} is {tool.compensation or 'none'}")
    if tool.validator and (error := next(tool.validator.iter_errors(proposal.payload), None)):
        place = ".".join(map(str, ["payload", *error.instance_path]))
        raise Refusal("payload_invalid", f"{place}: {error.message[:300]}")
    if proposal.run and (undone := step.facts.marked(run_mark(action))):
        raise Refusal("run_undone", f"run {proposal.run} takes no further step, because {undone} was undone")
    return Permit(tool, proposal.classification or tool.action_class, role, principal.grants[role], delegated)


def twin(step: Step, action: Action, tool: Tool, but: Action | None = None) -> Action | None:
    """An earlier action with the same content that a person must be shown. Refuses if that is not enough."""
    facts = step.facts
    earlier = [
        other
        for mark in action.twin_marks
        for other in facts.tagged(mark)
        if other.order < action.order and other.unresolved and other is not but
    ]
    if earlier:
        first = min(earlier, key=lambda other: other.order)
        if not action.proposal.repeat:
            detail = f'{first.id} (key "{first.proposal.key}") is the same operation, and is not resolved'
            raise Refusal("twin_unresolved", detail, twin=first.id)
        return first
    for mark in () if action.proposal.repeat else action.twin_marks:
        if executed := facts.marked(mark):
            first = facts.action(executed)
            if first.order < action.order and first.settled_at and step.now < first.settled_at + tool.twin_window:
                return first
    return None
