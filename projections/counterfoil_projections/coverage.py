"""What the evidence cannot show, and the documents that say so."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from counterfoil_events.ledger_events import LogResumed, LogShortened
from counterfoil_events.values import CancelState, Outcome
from counterfoil_events.views import View
from counterfoil_projections.evidence import Behind, Evidence

Kind = Literal[
    "conflict",
    "in-flight",
    "target-status-unavailable",
    "never-asked",
    "unanswerable",
    "answer-not-final",
    "outcome-unknown",
    "closed-unknown",
    "cancel-unconfirmed",
    "layer-behind",
    "log-shortened",
    "list-incomplete",
]


class Gap(View):
    kind: Kind
    detail: str
    action: str | None = None
    """Null for a gap in the record as a whole."""
    key: str | None = None
    principal: str | None = None


class Coverage(View):
    status: Literal["complete", "partial", "unknown"]
    """`partial`: every gap belongs to a named action. `unknown`: nobody can say how much is missing."""
    gaps: list[Gap]


class RevocationReport(View):
    ledger: str
    as_of: datetime
    revision: int
    actor: str
    role: str | None
    delegate: str | None
    revoked_by: str | None
    revoked_at: datetime
    other_revocations: list[int]
    """The revisions of this actor's other revocations."""
    in_flight: list[Evidence]
    """Calls that were open when the revocation was applied, as they stand now. Revoking does not stop them."""
    unknown: list[Evidence]
    """Calls that had ended by then, with nobody knowing to what effect."""
    others: list[Evidence]
    """Only in the answer to a revocation: calls that are open or unknown now, and are not in the lists above."""
    still_open: list[str]
    """The ids of those that are in flight, unknown or in conflict now."""
    coverage: Coverage


def needs_attention(evidence: Evidence) -> bool:
    action = evidence.action
    return action.in_flight or action.conflict or action.outcome is Outcome.UNKNOWN


def coverage_of(actions: list[Evidence], behind: Iterable[str], general: list[Gap]) -> Coverage:
    late = sorted({*behind, *(name for evidence in actions for name in evidence.behind)})
    general = general + [Gap(kind="layer-behind", detail=f"the {name} layer has not caught up") for name in late]
    named = [
        Gap(kind=kind, detail=detail, action=each.id, key=each.action.key, principal=each.action.principal)
        for each in actions
        for kind, detail in _gaps(each)
    ]
    return Coverage(status="unknown" if general else "partial" if named else "complete", gaps=general + named)


def losses(events: list[LogShortened | LogResumed]) -> Iterator[Gap]:
    """From one partition's events, in order. Resuming brings back nothing, so the gap stays."""
    for index, event in enumerate(events):
        if isinstance(event, LogShortened):
            resumed = next((later for later in events[index:] if isinstance(later, LogResumed)), None)
            since = f"{resumed.by} resumed it: {resumed.note}" if resumed else "It claims nothing until it is resumed."
            when = event.timestamp.isoformat(timespec="seconds")
            detail = f"{event.originator_id} came back shorter at {when}: {event.detail}. {since}"
            yield Gap(kind="log-shortened", detail=detail)


def _gaps(evidence: Evidence) -> Iterator[tuple[Kind, str]]:
    action, confirmation = evidence.action, evidence.confirmation
    if action.conflict:
        yield "conflict", "the target has said both that it happened and that it did not"
    if action.in_flight:
        yield "in-flight", "its call may still be open"
    if action.outcome is Outcome.UNKNOWN:
        yield from _why_unknown(evidence)
    earlier = [] if isinstance(confirmation, Behind) else [each.state for each in confirmation.earlier]
    if not {action.cancel, *earlier} <= {None, CancelState.CONFIRMED}:
        yield "cancel-unconfirmed", "it was asked to stop, and that is not confirmed"


def _why_unknown(evidence: Evidence) -> Iterator[tuple[Kind, str]]:
    action, layer = evidence.action, evidence.reconciliation
    if action.disposition:
        yield "closed-unknown", "an admin closed it, and nobody knows whether it happened"
    if isinstance(layer, Behind) or layer.behind:
        yield "outcome-unknown", "the layer that would say why is behind"
        return
    # An answer from before the latest call ended says nothing of how it ended.
    ended = max((call.ended_at for call in layer.calls if call.ended_at), default=None)
    answers = [query for query in layer.queries if not action.in_flight and (ended is None or query.ended >= ended)]
    if layer.gap and not answers:
        yield layer.gap, "its tool has no status query, so the target cannot be asked"
    elif answers and answers[-1].answer is Outcome.UNKNOWN:
        yield "unanswerable", f"the latest query brought no verdict: {answers[-1].reason}"
    elif answers:
        yield "answer-not-final", "the target said no while the call could still land; ask again"
    elif not action.in_flight:
        yield "never-asked", "the target has not been asked since its call ended"
