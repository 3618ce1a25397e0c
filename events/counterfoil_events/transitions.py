"""An action's life, as one table from phase and event to phase.

A phase is a status, seen more closely: `claimed` is in flight, unknown or closed unknown, and `new` and
`proposed` last only while one decision is being made. The outcome is not in the table, because it is derived
over all attempts: an attempt can be refused while an earlier one is still unknown.

The rules decide which event is lawful now. The table says which could ever be, and the aggregate consults it for
every event, whether it is new or read back from the log.
"""

from enum import StrEnum

from counterfoil_events import action_events as ev
from counterfoil_events.values import Status


class Phase(StrEnum):
    NEW = "new"
    FORESTALLED = "forestalled"
    PROPOSED = "proposed"
    PENDING = "pending"
    APPROVED = "approved"
    IN_FLIGHT = "in_flight"
    UNKNOWN = "unknown"
    CLOSED_UNKNOWN = "closed_unknown"
    SETTLED = "settled"
    RELEASED = "released"
    REJECTED = "rejected"
    REFUSED = "refused"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


P = Phase
UNCLAIMED = (P.PROPOSED, P.PENDING, P.APPROVED)
CLAIMED = (P.IN_FLIGHT, P.UNKNOWN, P.CLOSED_UNKNOWN)
RETRYABLE = (P.RELEASED, P.REFUSED, P.EXPIRED)
TURNED_AWAY = (P.REJECTED, P.REFUSED, P.EXPIRED, P.WITHDRAWN)
# Evidence about an earlier attempt can arrive in any of these.
ANY = (P.PENDING, P.APPROVED, *CLAIMED, P.SETTLED, P.RELEASED, *TURNED_AWAY)
SAME = None

ROWS: list[tuple[type[ev.ActionEvent], tuple[Phase, ...], Phase | None]] = [
    (ev.ActionForestalled, (P.NEW,), P.FORESTALLED),
    (ev.ActionProposed, (P.NEW, P.FORESTALLED, P.UNKNOWN, P.RELEASED, *TURNED_AWAY), P.PROPOSED),
    (ev.ActionHeld, UNCLAIMED, P.PENDING),
    (ev.ActionApproved, UNCLAIMED, P.APPROVED),
    (ev.ActionRejected, (P.PENDING,), P.REJECTED),
    (ev.ActionRefused, UNCLAIMED, P.REFUSED),
    (ev.ActionExpired, UNCLAIMED, P.EXPIRED),
    (ev.ActionWithdrawn, (*UNCLAIMED, *RETRYABLE, P.WITHDRAWN), P.WITHDRAWN),
    (ev.ActionClaimed, (P.APPROVED,), P.IN_FLIGHT),
    (ev.ActionDoubted, (P.PENDING, P.APPROVED), P.UNKNOWN),
    (ev.ActionUnknown, (P.IN_FLIGHT,), P.UNKNOWN),
    (ev.ActionSettled, tuple(phase for phase in ANY if phase is not P.SETTLED), P.SETTLED),
    (ev.ActionReleased, CLAIMED, P.RELEASED),
    (ev.ActionReleased, (P.PENDING, P.APPROVED, *TURNED_AWAY), SAME),
    (ev.ActionClosedUnknown, (P.UNKNOWN, P.PENDING, P.APPROVED, *TURNED_AWAY), P.CLOSED_UNKNOWN),
    (ev.ActionConflicted, (P.SETTLED,), SAME),
    (ev.UndoProgressed, (P.SETTLED,), SAME),
    (ev.ClaimKeptAlive, ANY, SAME),
    (ev.CallEnded, ANY, SAME),
    (ev.ActionReconciled, ANY, SAME),
    (ev.CancelRequested, ANY, SAME),
    (ev.StopAnswered, ANY, SAME),
    (ev.CancelConfirmed, ANY, SAME),
    (ev.CancelUnknown, ANY, SAME),
]
TRANSITIONS = {(phase, event): after or phase for event, phases, after in ROWS for phase in phases}

STATUS = (
    {Phase(status.value): status for status in Status if status is not Status.CLAIMED}
    | dict.fromkeys(CLAIMED, Status.CLAIMED)
    | {P.FORESTALLED: Status.WITHDRAWN}
)


class IllegalTransition(Exception):
    """A broken invariant. The service stops rather than record or trust it."""
