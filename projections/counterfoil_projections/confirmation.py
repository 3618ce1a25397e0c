"""The confirmation layer: we asked it to stop; did it? It does not prove that nothing landed."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import ClassVar

from counterfoil_events import action_events as ev
from counterfoil_events.event import Event
from counterfoil_events.values import Abortable, CancelState, Reading, reading


@dataclass
class Cancellation:
    attempt: int | None = None
    state: CancelState | None = None
    """Null when nobody asked a claimed call to stop."""
    abortable: Abortable | None = None
    reading: Reading | None = None
    reason: str | None = None
    requested_by: str | None = None
    requested_at: datetime | None = None
    on_disconnect: bool = False
    stop_acknowledged: bool | None = None
    stop_answer: str | None = None
    concluded_at: datetime | None = None


@dataclass
class ConfirmationLayer(Cancellation):
    """The latest claim, with the others in `earlier`."""

    reads: ClassVar[tuple[type[Event], ...]] = (
        ev.ActionClaimed,
        ev.ActionDoubted,
        ev.CancelRequested,
        ev.StopAnswered,
        ev.CancelConfirmed,
        ev.CancelUnknown,
    )

    earlier: list[Cancellation] = field(default_factory=list)
    behind: bool = False

    def evolve(self, event: Event) -> None:
        assert isinstance(event, ev.ActionEvent)
        if isinstance(event, ev.ActionClaimed | ev.ActionDoubted):
            if self.attempt:
                self.earlier.append(Cancellation(*(getattr(self, each.name) for each in fields(Cancellation))))
            abortable = event.abortable if isinstance(event, ev.ActionClaimed) else Abortable.UNKNOWN
            Cancellation.__init__(self, event.attempt, abortable=abortable)
            return
        cancel = next(each for each in (self, *self.earlier) if each.attempt == event.attempt)
        match event:
            case ev.CancelRequested():
                cancel.state, cancel.on_disconnect = CancelState.REQUESTED, event.on_disconnect
                cancel.requested_by, cancel.requested_at = event.by, event.timestamp
            case ev.StopAnswered():
                cancel.stop_acknowledged, cancel.stop_answer = event.acknowledged, event.reason
            case ev.CancelConfirmed():
                cancel.state, cancel.reason, cancel.concluded_at = CancelState.CONFIRMED, event.reason, event.timestamp
            case ev.CancelUnknown():
                cancel.state, cancel.reason, cancel.concluded_at = CancelState.UNKNOWN, event.reason, event.timestamp
        assert cancel.abortable and cancel.state
        cancel.reading = reading(cancel.abortable, cancel.state)
