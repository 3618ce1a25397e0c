"""The reconciliation layer: what does the target say happened, and was it undone? It does not prove it was allowed."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from counterfoil_events import action_events as ev
from counterfoil_events.event import Event
from counterfoil_events.values import Disposition, Outcome, ReleaseReason, RevokeWindow, overall


@dataclass
class Call:
    attempt: int
    outcome: Outcome = Outcome.UNKNOWN
    reason: str | None = None
    """What the call itself brought back."""
    code: int | None = None
    ended_at: datetime | None = None


@dataclass
class Query:
    asked_by: str | None
    """Null when the ledger asked by itself."""
    began: datetime
    ended: datetime
    answer: Outcome
    reason: str
    code: int | None
    early: bool
    """A "no" that the target could still overturn."""
    policy_revision: int


@dataclass
class Closure:
    by: str
    at: datetime
    note: str
    reason: ReleaseReason
    evidence: str | None


@dataclass
class ReconciliationLayer:
    reads: ClassVar[tuple[type[Event], ...]] = (
        ev.ActionClaimed,
        ev.ActionDoubted,
        ev.ClaimKeptAlive,
        ev.ActionUnknown,
        ev.CallEnded,
        ev.ActionSettled,
        ev.ActionReleased,
        ev.ActionConflicted,
        ev.ActionReconciled,
        ev.ActionClosedUnknown,
        ev.UndoProgressed,
    )

    conflict: str | None = None
    outcome: Outcome | None = None
    source: Literal["call", "query"] | None = None
    """What brought the verdict."""
    reference: str | None = None
    receipt: Any = None
    calls: list[Call] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    gap: Literal["target-status-unavailable"] | None = None
    """The outcome is unknown, and the tool has no status query."""
    status_query: bool | None = None
    disposition: Disposition | None = None
    closure: Closure | None = None
    revoke_window: RevokeWindow | None = None
    compensation: str | None = None
    behind: bool = False

    def evolve(self, event: Event) -> None:
        match event:
            case ev.ActionClaimed() | ev.ActionDoubted():
                self.calls.append(Call(event.attempt))
                self.status_query, self.source = event.status_query, None
            case ev.ActionSettled():
                self._hear(event, Outcome.EXECUTED)
                self.source, self.reference, self.receipt = event.source, event.reference, event.receipt
            case ev.ActionReleased():
                self._hear(event, Outcome.NOT_EXECUTED)
                self.source = event.source
                for call in self.calls:
                    call.outcome = Outcome.NOT_EXECUTED
            case ev.CallEnded():
                self._hear(event, event.outcome)
                self.reference = self.reference or event.reference
            case ev.ClaimKeptAlive():
                next(call for call in self.calls if call.attempt == event.attempt).ended_at = None
            case ev.ActionUnknown():
                self.calls[-1].reason = event.reason
            case ev.ActionReconciled():
                asked = event.question
                heard = (event.timestamp, event.answer, event.reason, event.code, event.early)
                self.queries.append(Query(asked.asked_by, asked.began, *heard, asked.policy_revision))
            case ev.ActionConflicted():
                self.conflict = event.detail
            case ev.ActionClosedUnknown():
                self.disposition = Disposition.CLOSED_UNKNOWN
                self.closure = Closure(event.by, event.timestamp, event.note, event.reason, event.evidence)
            case ev.UndoProgressed():
                self.revoke_window, self.compensation = event.revoke_window, event.compensation
        self.outcome = overall([call.outcome for call in self.calls])
        self.gap = "target-status-unavailable" if self.outcome is Outcome.UNKNOWN and not self.status_query else None

    def _hear(self, event: ev.Decided | ev.CallEnded, outcome: Outcome) -> None:
        call = next(call for call in self.calls if call.attempt == event.attempt)
        if isinstance(event, ev.CallEnded) or event.source == "call":
            call.reason, call.code, call.ended_at = event.reason, event.code, event.timestamp
        if outcome is not Outcome.UNKNOWN and call.outcome is not Outcome.EXECUTED:
            call.outcome = outcome
