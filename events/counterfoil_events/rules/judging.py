"""Decides a recorded transition again.

The log holds events, not commands. So this finds the rule that would have made an event, and gives it what the event
says came from outside: a proposal, a person's word, a target's answer. The event is lawful if the rule makes it.
"""

from collections.abc import Sequence

from counterfoil_events import action_events as ev
from counterfoil_events import commands as cmd
from counterfoil_events import replies
from counterfoil_events.action import Action
from counterfoil_events.authority import Actor
from counterfoil_events.event import Event
from counterfoil_events.identity import action_id
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import (
    access,
    approving,
    calls,
    cancelling,
    deciding,
    proposing,
    reconciling,
    routing,
    undoing,
)
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import UNCLAIMED, Phase
from counterfoil_events.values import Outcome

# These rest on what a target said, or on a connection slot, and are the safe side to err on.
REFUSED_AFTER_READING = ("precondition_failed", "precondition_unanswerable", "template_unfilled")


def decide_again(step: Step, event: ev.ActionEvent, later: Sequence[Event]) -> None:
    """`later` holds the next few events of the same batch."""
    action = step.facts.action(event.originator_id)
    following = next(iter(later), None)
    match event:
        case ev.ActionProposed() if event.original:
            _undo(step, event.original.id, event)
        case ev.ActionWithdrawn(code="superseded") if isinstance(following, ev.ActionProposed) and following.original:
            _undo(step, following.original.id, following)
        case ev.ActionProposed():
            stale = isinstance(following, ev.ActionExpired) and following.code == "proposal_expired"
            published_at = step.now - 2 * proposing.MAX_WAIT_IN_TOPIC if stale else None
            if event.originator_id != action_id(event.principal, event.proposal.key):
                raise Refusal("invalid", "its id is not that of its principal and key")
            proposing.propose(step, action, _actor(step, event.proposer), event.proposal, published_at)
        case ev.ActionApproved(approver=str(approver)) if action.phase is Phase.PENDING:
            approving.approve(step, action, _actor(step, approver), cmd.ApproveAction(digest=event.digest or "none"))
        case ev.ActionRejected():
            approving.reject(step, action, _actor(step, event.by), cmd.RejectAction(reason=event.reason))
        case ev.ActionRefused() if event.code in REFUSED_AFTER_READING:
            step.emit(action, ev.ActionRefused, code=event.code)
        case ev.ActionClaimed() if action.phase in UNCLAIMED:
            read = event.versions and cmd.ReportPreconditions(
                sequence=action.sequence, versions=event.versions, prior=event.prior
            )
            routing.route(step, action, read or None)
        case ev.ActionHeld() | ev.ActionApproved() | ev.ActionRefused() | ev.ActionExpired() if (
            action.phase in UNCLAIMED
        ):
            routing.route(step, action)
        case ev.ActionDoubted() | ev.ActionWithdrawn(detail=deciding.POLICY_LOST) if step.facts.halted:
            access.must_be_admin(_actor(step, event.by))
            deciding.doubt(step, action, event.by)
        case ev.ActionForestalled():
            on_behalf_of = None if event.principal == event.by else event.principal
            cancelling.cancel_key(
                step, action, _actor(step, event.by), cmd.CancelKey(key=event.key, on_behalf_of=on_behalf_of)
            )
        case ev.ActionWithdrawn() | ev.CancelRequested():
            dropped = event.on_disconnect if isinstance(event, ev.CancelRequested) else event.code == "disconnected"
            access.must_handle(step.authority, _actor(step, event.by), action)
            cancelling.cancel(step, action, event.by, on_disconnect=dropped)
        case ev.ActionClosedUnknown():
            release = cmd.ReleaseAction(note=event.note, reason=event.reason, evidence=event.evidence)
            reconciling.release(step, action, _actor(step, event.by), release)
        case ev.UndoProgressed() if original := (compensation := step.facts.action(event.compensation)).original:
            undoing.follow(step, compensation, original)
        case _ if any(claim.attempt == event.attempt for claim in action.claims):
            _about_a_claim(step, action, event, following)


def _about_a_claim(step: Step, action: Action, event: ev.ActionEvent, following: Event | None) -> None:
    claim = action.claim_of(event.attempt)
    match event:
        case ev.CallEnded(reason=calls.NEVER_REPORTED):
            if step.now >= claim.deadline + claim.settle_lag and claim.ended_at is None:
                step.emit(action, ev.CallEnded, attempt=claim.attempt, outcome=Outcome.UNKNOWN)
        case ev.CallEnded() | ev.Decided(source="call"):
            verdict = _verdict(event)
            tool = step.authority.tool_at(action.proposal.tool, claim.policy_revision)
            if tool and not claim.is_held and not replies.could_mean(tool, event.code, verdict.outcome):
                raise Refusal("invalid", f"an answer of {event.code or 'silence'} does not mean {verdict.outcome}")
            calls.call_ended(
                step, action, cmd.ReportCall(ticket=claim.ticket or "", verdict=verdict, returned=event.returned)
            )
        case ev.ActionReconciled():
            landed = isinstance(following, ev.ActionSettled) and following.originator_id == action.id
            heard = cmd.Verdict(outcome=event.answer, reason=event.reason, code=event.code)
            verdict = (
                _verdict(following)
                if landed and isinstance(following, ev.Decided) and event.answer is Outcome.EXECUTED
                else heard
            )
            reconciling.query_ended(step, action, cmd.ReportQuery(question=event.question, verdict=verdict))
        case ev.ActionUnknown():
            calls.lose(step, action, event.reason)
        case ev.ClaimKeptAlive() if claim.is_held and not claim.returned:
            step.emit(action, ev.ClaimKeptAlive, attempt=claim.attempt, deadline=step.now + claim.lease)
        case ev.StopAnswered():
            stop = cmd.ReportStop(attempt=event.attempt, acknowledged=event.acknowledged, reason=event.reason)
            cancelling.stop_answered(step, action, stop)
        case ev.CancelConfirmed() | ev.CancelUnknown() if claim.cancel:
            cancelling.follow(step, action, claim)


def _undo(step: Step, original: str, proposed: ev.ActionProposed) -> None:
    version = next((stated.version for stated in proposed.proposal.preconditions), None)
    undoing.undo(step, step.facts.action(original), _actor(step, proposed.proposer), cmd.UndoAction(version=version))


def _verdict(event: ev.CallEnded | ev.Decided) -> cmd.Verdict:
    outcome = Outcome.EXECUTED if isinstance(event, ev.ActionSettled) else Outcome.NOT_EXECUTED
    kept = vars(event)
    return cmd.Verdict(
        outcome=kept.get("outcome", outcome),
        reason=event.reason,
        code=event.code,
        reference=kept.get("reference"),
        receipt=kept.get("receipt"),
        version=kept.get("version"),
    )


def _actor(step: Step, name: str) -> Actor:
    actor = step.authority.actors.get(name)
    if actor is None or actor.token_serial is None:
        raise Refusal("unauthenticated", f"{name} had no token")
    return actor
