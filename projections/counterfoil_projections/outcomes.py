"""Each action as it stands, and the outcomes that subscribers are told."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Literal

from pydantic_core import to_json

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action
from counterfoil_events.advice import advice
from counterfoil_events.event import EVENT_TYPES, Event
from counterfoil_events.ledger_events import CommandRefused, CommandRepeated
from counterfoil_events.transitions import STATUS, Phase
from counterfoil_projections.published import ActionOutcome, RefusedCommand

# Approved and in flight are not news: what follows them always is.
NEWS = (
    ev.ActionSettled,
    ev.ActionHeld,
    ev.ActionRejected,
    ev.ActionRefused,
    ev.ActionExpired,
    ev.ActionWithdrawn,
    ev.ActionForestalled,
    ev.ActionUnknown,
    ev.ActionDoubted,
    ev.ActionReleased,
    ev.ActionConflicted,
    ev.ActionClosedUnknown,
    ev.UndoProgressed,
)


@dataclass(slots=True)
class Notice:
    """Its id depends on the log alone, so one that is sent again is no news."""

    type: Literal["action.outcome", "command.refused"]
    id: str
    subject: str
    time: datetime
    data: ActionOutcome | RefusedCommand
    traceparent: str | None = None

    def encode(self, ledger: str) -> bytes:
        envelope = {"specversion": "1.0", "type": self.type, "source": f"urn:counterfoil:{ledger}", "id": self.id}
        content = {"subject": self.subject, "time": self.time, "datacontenttype": "application/json", "data": self.data}
        return to_json(envelope | ({"traceparent": self.traceparent} if self.traceparent else {}) | content)


@dataclass
class Standing:
    reads: ClassVar[tuple[type[Event], ...]] = (
        *(kind for kind in EVENT_TYPES.values() if issubclass(kind, ev.ActionEvent)),
        CommandRefused,
        CommandRepeated,
    )

    action: Action = field(default_factory=lambda: Action(""))
    told: int = 0
    """The sequence of its latest outcome."""

    def evolve(self, event: Event) -> None:
        if isinstance(event, ev.ActionEvent):
            self.action.id = event.originator_id
            self.action.evolve(event)
            if type(event) in NEWS:
                self.told = event.originator_version


def notice(event: Event, standing: Standing | None) -> Notice | None:
    """What to publish, once the event has been folded in."""
    if type(event) is CommandRefused:
        refused = RefusedCommand.model_validate(event, from_attributes=True)
        name = f"{event.originator_id}:{event.originator_version}"
        return Notice("command.refused", name, event.action or event.originator_id, event.timestamp, refused)
    if standing is None:
        return None
    action = standing.action
    asked_again = type(event) is CommandRepeated and event.published
    if type(event) not in NEWS and not (asked_again and action.phase not in (Phase.APPROVED, Phase.IN_FLIGHT)):
        return None
    outcome = ActionOutcome(
        action=action.id,
        key=action.proposal.key,
        attempt=action.attempt,
        sequence=standing.told,
        principal=action.principal,
        tool=action.proposal.tool if action.fingerprint else None,
        target=action.proposal.target,
        status=STATUS[action.phase],
        outcome=action.outcome,
        disposition=action.disposition,
        code=action.code,
        reference=action.reference,
        compensates=action.original.id if action.original else None,
        revoke_window=action.revoke_window,
        conflict=action.conflict,
        advice=advice(action),
    )
    return Notice(
        "action.outcome",
        f"{action.id}:{standing.told}",
        action.id,
        event.timestamp,
        outcome,
        action.proposal.traceparent,
    )
