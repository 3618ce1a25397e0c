"""What the ledger answers. Clients import this, so it needs nothing but pydantic."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field

from counterfoil_events.proposal import Precondition
from counterfoil_events.values import (
    Abortable,
    ActionClass,
    ActorKind,
    CancelState,
    Disposition,
    Json,
    Model,
    Outcome,
    RevokeWindow,
    Status,
)


class View(Model):
    """A newer ledger may add fields."""

    model_config = ConfigDict(extra="ignore")


class Hold(View):
    """A live claim that a caller holds."""

    ticket: str
    lease_seconds: float
    """Without a sign of life for this long, the outcome is unknown."""
    abortable: Abortable


class ActionView(View):
    id: str
    key: str
    status: Status
    outcome: Outcome | None
    """Null before any claim, and `unknown` in flight."""
    advice: str
    """One sentence for the model: wait, stop or go on."""
    conflict: bool
    """The target contradicted itself."""
    disposition: Disposition | None
    code: str | None
    """Why it waits for a person, or why it did not run."""
    detail: str | None
    attempt: int
    sequence: int
    replayed: bool
    """This proposal started nothing: it is the action as it already stood."""
    in_flight: bool
    """A call may still be open."""
    cancel: CancelState | None
    receipt: Any
    reference: str | None
    digest: str | None
    """What an approver sends back."""
    twin: str | None
    expires_at: datetime | None
    tool: str | None
    """Null when a cancel came and no proposal has."""
    action_class: ActionClass | None = Field(alias="class")
    target: str | None
    payload: Json
    preconditions: tuple[Precondition, ...]
    principal: str
    proposer: str
    run: str | None
    step: str | None
    compensates: str | None
    revoke_window: RevokeWindow | None
    proposed_at: datetime | None
    updated_at: datetime | None
    claimed_at: datetime | None = None
    """Of its latest claim."""
    hold: Hold | None = None
    original: Json | None = None
    """For a compensation: the `id`, `key`, `tool`, `reference`, `receipt` and `prior` state of what it undoes."""

    @property
    def is_open(self) -> bool:
        """It waits to run, or its outcome is unknown and no admin has closed it."""
        unknown = self.outcome is Outcome.UNKNOWN and not self.disposition
        return unknown or self.status in (Status.PENDING, Status.APPROVED)


class Page(View):
    items: list[ActionView]
    next: str | None
    """Pass it as `after` for the next page."""
    behind: bool = False
    """The projector has not caught up, so the newest changes may be missing."""


class Problem(View):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    remedy: str
    advice: str
    action: ActionView | None = None
    """The action, when the refusal is on its record."""


class ActorView(View):
    name: str
    kind: ActorKind
    roles: list[str]
    delegates: list[str]
    has_token: bool
    tools: dict[str, ActionClass]
    """Those that its roles have."""


class Issued(View):
    name: str
    token: str
    """Shown once."""


class Revised(View):
    revision: int


class LeftStanding(View):
    action: str
    key: str
    reason: str


class RunView(View):
    run: str
    status: Literal["done", "partial", "unknown", "blocked", "failed"]
    steps: list[ActionView]


class RunUndone(RunView):
    compensations: list[ActionView]
    not_undone: list[LeftStanding]
