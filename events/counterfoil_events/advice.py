"""An action as its caller sees it, with one sentence that says whether to wait, stop or go on."""

from counterfoil_events.action import Action
from counterfoil_events.refusals import Refusal
from counterfoil_events.transitions import STATUS, Phase
from counterfoil_events.values import UNDO_DONE, UNDO_OPEN, Outcome
from counterfoil_events.views import ActionView, Hold


def advice(action: Action) -> str:
    if action.conflict:
        return "Stop: the target has said both that this happened and that it did not, so a person must look."
    if action.revoke_window in UNDO_DONE:
        return f"Stop: this was executed and then {action.revoke_window}, so do not build on it."
    if action.revoke_window in UNDO_OPEN:
        return "Stop: this was executed, and someone has asked to undo it."
    if action.outcome is Outcome.EXECUTED and action.original:
        return f"Go on: {action.original.id} is now {'undone' if action.original.restores else 'corrected'}."
    if action.outcome is Outcome.EXECUTED:
        return "Go on: this was executed, so do not do it again."
    if action.disposition and action.outcome is Outcome.UNKNOWN:
        return "Stop: nobody knows whether this happened, and an admin closed it, so do not try it another way."
    if action.disposition:
        return "Stop: this did not happen, and an admin has closed its key."
    if action.phase is Phase.PENDING:
        return "Wait: a person must approve this, and proposing it again will not speed that up."
    if action.phase is Phase.APPROVED:
        return "Wait: this is approved and has not been sent yet."
    if action.phase is Phase.IN_FLIGHT:
        return "Wait: the call is in flight, and its outcome is not known yet."
    if action.outcome is Outcome.UNKNOWN:
        return (
            "Wait: this may have happened, so do not try it another way; repeat the very same request later to learn."
        )
    if action.phase is Phase.RELEASED and action.claims[-1].cancel:
        return "Stop: this was cancelled and did not happen, and if you propose it again a person must approve."
    if action.phase is Phase.RELEASED:
        return "Go on: this did not happen, and you may propose it again with the same key."
    if action.phase is Phase.REFUSED and action.code:
        return Refusal(action.code, "").advice
    if action.phase is Phase.EXPIRED or action.code == "disconnected":
        return "Go on: this did not run, and you may propose it again with the same key if it is still wanted."
    return f"Stop: this was {STATUS[action.phase]} and will not run, so do not try it another way."


def view(action: Action, *, replayed: bool = False) -> ActionView:
    proposal = action.proposal
    return ActionView(
        id=action.id,
        key=proposal.key,
        status=STATUS[action.phase],
        outcome=action.outcome,
        advice=advice(action),
        conflict=action.conflict,
        disposition=action.disposition,
        code=action.code,
        detail=action.detail,
        attempt=action.attempt,
        sequence=action.sequence,
        replayed=replayed,
        in_flight=action.calling,
        cancel=action.claims[-1].cancel if action.claims else None,
        receipt=action.receipt,
        reference=action.reference,
        digest=action.digest,
        twin=action.twin,
        expires_at=action.expires_at,
        tool=proposal.tool if action.fingerprint else None,
        action_class=action.action_class,
        target=proposal.target,
        payload=proposal.payload,
        preconditions=proposal.preconditions,
        principal=action.principal,
        proposer=action.proposer,
        run=proposal.run,
        step=proposal.step,
        compensates=action.original.id if action.original else None,
        revoke_window=action.revoke_window,
        proposed_at=action.proposed_at,
        updated_at=action.updated_at,
        claimed_at=action.claims[-1].claimed_at if action.claims else None,
        hold=_hold(action) if action.calling else None,
        original=dict(action.original) if action.original else None,
    )


def _hold(action: Action) -> Hold | None:
    claim = action.claims[-1]
    if claim.ticket and claim.is_held and action.phase is Phase.IN_FLIGHT:
        return Hold(ticket=claim.ticket, lease_seconds=claim.lease.total_seconds(), abortable=claim.abortable)
    return None
