"""A proposal starts an attempt, replays the action as it stands, or is refused."""

from datetime import datetime, timedelta
from typing import Any

from counterfoil_events import action_events as ev
from counterfoil_events import identity
from counterfoil_events.action import Action
from counterfoil_events.authority import Actor
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, permits, reconciling, routing
from counterfoil_events.rules.step import Step
from counterfoil_events.strict_json import canonical, difference
from counterfoil_events.templates import look_up
from counterfoil_events.tool import Tool
from counterfoil_events.transitions import RETRYABLE, STATUS, Phase
from counterfoil_events.values import ActionClass, Json, Outcome

MAX_PAYLOAD_BYTES = 256 * 1024
LIMITS = (("pending", 5000), ("running", 2000))  # for each principal; running is approved or in flight
MAX_WAIT_IN_TOPIC = timedelta(hours=1)


def propose(step: Step, action: Action, actor: Actor, proposal: Proposal, published_at: datetime | None) -> None:
    principal = proposal.on_behalf_of or actor.name
    if actor.name != action.proposer or proposal.supersedes:
        access.delegation(step.authority, principal, actor.name)
    payload = canonical(proposal.payload)
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Refusal("too_large", f"payload is {len(payload)} bytes, and the limit is {MAX_PAYLOAD_BYTES}")
    if action.fingerprint and not access.may_handle(step.authority, actor, action):
        raise Refusal("key_in_use", f"another proposer has used this key for {principal}")
    must_be_the_same(action, proposal)
    forestalled = action.phase is Phase.FORESTALLED
    if not forestalled and not may_start(step, action, proposal):
        reconciling.prompt(step, action, actor.name)
        return
    superseded = _superseded(step, action, actor, principal, proposal)
    for state, limit in () if superseded else LIMITS:
        if len(step.facts.tagged(f"{state}:{principal}")) >= limit:
            raise Refusal("limit_reached", f"{principal} has {limit} actions {state}, which is the limit")

    canceller = action.proposer
    start(step, action, proposal, payload, proposer=actor.name, principal=principal)
    if forestalled:
        detail = f"{canceller} cancelled it before it was proposed"
        step.emit(action, ev.ActionWithdrawn, by=canceller, code="cancelled", detail=detail)
    elif published_at and step.now - published_at > MAX_WAIT_IN_TOPIC:
        step.emit(action, ev.ActionExpired, code="proposal_expired", detail="it waited in the topic for over an hour")
    elif superseded:
        try:
            tool = permits.permit(step, action).tool
            routing.rehearse(step, action, tool)
            permits.twin(step, action, tool, but=superseded)
        except Refusal:
            return  # it is about to be refused, and a correction that cannot stand withdraws nothing
        detail = f"{action.id} corrects it"
        step.emit(superseded, ev.ActionWithdrawn, by=actor.name, code="superseded", detail=detail)


def start(step: Step, action: Action, proposal: Proposal, payload: bytes, **parties: Any) -> None:
    tool = step.authority.policy.tools.get(proposal.tool)
    kind = proposal.classification or (tool.action_class if tool else None)
    has_twins = kind is not ActionClass.READ and "original" not in parties
    step.emit(
        action,
        ev.ActionProposed,
        attempt=action.attempt + 1,
        proposal=proposal,
        fingerprint=identity.fingerprint(proposal.tool, proposal.target, payload, _preconditions(proposal)),
        action_class=kind,
        twin_marks=_twin_marks(tool, proposal, payload, parties["principal"]) if tool and has_twins else (),
        order=step.facts.offset,
        **parties,
    )


def must_be_the_same(action: Action, proposal: Proposal) -> None:
    if action.fingerprint and (changed := difference(_content(action.proposal), _content(proposal))):
        raise Refusal("fingerprint_mismatch", f'key "{proposal.key}" was first used with {changed}. Nothing was sent.')


def may_start(step: Step, action: Action, proposal: Proposal) -> bool:
    """Whether asking again begins a new attempt."""
    if action.phase is not Phase.NEW:
        ended = action.phase in (*RETRYABLE, Phase.UNKNOWN) or action.code == "disconnected"
        if not ended or action.disposition:
            return False
        unknown = action.outcome is Outcome.UNKNOWN
        if unknown and not may_resend(step, action, proposal):
            return False
        tool = step.authority.policy.tools.get(proposal.tool)
        if tool and len(action.claims) >= tool.max_attempts:
            if unknown:
                return False
            raise Refusal("attempts_exhausted", f"this key has used all {tool.max_attempts} of its attempts")
    if step.facts.halted:
        raise Refusal("log_shortened", "the log came back shorter, so this key may have run already. Nothing was sent.")
    return True


def may_resend(step: Step, action: Action, proposal: Proposal) -> bool:
    """Only a read goes out again while unknown, or an idempotent call that must land well inside its window."""
    first = action.claims[0]
    then = step.authority.tool_at(proposal.tool, first.policy_revision)
    today = step.authority.policy.tools.get(proposal.tool)
    if then is None or today is None:
        return False
    classes = {claim.action_class for claim in action.claims} | {proposal.classification or today.action_class}
    if classes == {ActionClass.READ}:
        return True
    if classes != {ActionClass.IDEMPOTENT} or not then.dedupe_window or not today.dedupe_window:
        return False
    window = min(then.dedupe_window, today.dedupe_window)
    lands_by = step.now + today.timeout + 2 * today.settle_lag
    return first.claimed_at <= step.now <= first.claimed_at + window / 2 and lands_by <= first.claimed_at + window


def _superseded(step: Step, action: Action, actor: Actor, principal: str, proposal: Proposal) -> Action | None:
    if not proposal.supersedes:
        return None
    is_id = identity.ACTION_ID.fullmatch(proposal.supersedes) and proposal.supersedes[-4:] == action.id[-4:]
    old = step.facts.action(proposal.supersedes if is_id else identity.action_id(principal, proposal.supersedes))
    if old.principal != principal or old is action or not access.may_handle(step.authority, actor, old):
        raise Refusal("cannot_supersede", f"supersedes: there is no other action {proposal.supersedes}")
    if old.code == "superseded" and old.detail == f"{action.id} corrects it":
        return None
    if old.phase not in (Phase.PENDING, Phase.APPROVED) or old.outcome is Outcome.UNKNOWN:
        raise Refusal("cannot_supersede", f"supersedes: {old.id} is {STATUS[old.phase]}, or may have run")
    return old


def _preconditions(proposal: Proposal) -> list[Json]:
    return [precondition.model_dump(exclude_none=True) for precondition in proposal.preconditions]


def _content(proposal: Proposal) -> Json:
    return {
        "tool": proposal.tool,
        "target": proposal.target,
        "payload": proposal.payload,
        "preconditions": _preconditions(proposal),
    }


def _twin_marks(tool: Tool, proposal: Proposal, payload: bytes, principal: str) -> tuple[str, ...]:
    """The whole payload always makes a mark, so a change to `twin_on` loses no exact twin."""
    target = proposal.target if "target" in tool.names else None
    record = proposal.preconditions[0].record if proposal.preconditions and "record" in tool.names else None
    contents = [payload]
    if tool.twin_on:
        contents.append(canonical([_field(proposal.payload, path) for path in tool.twin_on]))
    return tuple(identity.twin_mark(part, principal, proposal.tool, target or "", record or "") for part in contents)


def _field(payload: Json, path: str) -> Any:
    try:
        return look_up(path.removeprefix("payload."), payload)
    except Refusal:
        return None
