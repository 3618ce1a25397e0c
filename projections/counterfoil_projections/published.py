"""What subscribers receive. They import this, so it needs nothing but pydantic."""

from datetime import datetime
from typing import Any, Literal

from pydantic import model_validator
from pydantic_core import from_json

from counterfoil_events.values import Disposition, Outcome, RevokeWindow, Status
from counterfoil_events.views import View


class ActionOutcome(View):
    """An action waits for a person, has ended or is unknown, or later evidence has changed it."""

    action: str
    key: str
    attempt: int
    sequence: int
    """The highest wins."""
    principal: str
    tool: str | None
    target: str | None
    status: Status
    outcome: Outcome | None
    disposition: Disposition | None
    code: str | None
    reference: str | None
    compensates: str | None
    revoke_window: RevokeWindow | None
    conflict: bool
    advice: str


class RefusedCommand(View):
    """It changed nothing, and supersedes no outcome."""

    id: str | None
    source: str | None
    code: str
    detail: str
    action: str | None


class OutcomeEvent(View):
    """One CloudEvent of the outcomes topic or of the stream."""

    specversion: Literal["1.0"]
    type: Literal["action.outcome", "command.refused"]
    source: str
    id: str
    """The same each time that it is delivered."""
    subject: str
    time: datetime
    datacontenttype: str
    data: ActionOutcome | RefusedCommand
    traceparent: str | None = None
    """The proposal's W3C trace context."""
    cursor: str | None = None
    """Not on Kafka. Pass it as `after` to go on from here."""

    @model_validator(mode="before")
    @classmethod
    def _parsed(cls, given: Any) -> Any:
        """FastStream leaves `application/cloudevents+json` as bytes."""
        return from_json(given) if isinstance(given, bytes) else given


class Mark(View):
    """How far a reader has come, past what it may not see."""

    cursor: str
    behind: bool
    """There may be more already: it has not yet had all that was acknowledged before it asked."""


class OutcomePage(Mark):
    items: list[OutcomeEvent]
