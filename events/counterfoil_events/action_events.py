"""The facts of an action's life."""

from datetime import datetime, timedelta
from typing import Any, Literal

from counterfoil_events.commands import Question
from counterfoil_events.event import Event
from counterfoil_events.proposal import Proposal
from counterfoil_events.values import (
    Abortable,
    ActionClass,
    Model,
    Outcome,
    ReleaseReason,
    RevokeWindow,
    Version,
)


class ActionEvent(Event):
    attempt: int


class Original(Model):
    """What a compensation knows of the action that it undoes."""

    id: str
    key: str
    tool: str
    restores: bool
    """It was reversible, so undoing it leaves no trace at the target."""
    reference: str | None = None
    receipt: Any = None
    prior: Any = None


class ActionProposed(ActionEvent):
    """Starts an attempt."""

    type = "action.proposed"
    proposal: Proposal
    proposer: str
    principal: str
    fingerprint: str
    action_class: ActionClass | None = None
    twin_marks: tuple[str, ...] = ()
    order: int
    """Its place in its partition."""
    original: Original | None = None


class ActionHeld(ActionEvent):
    """It waits for a person."""

    type = "action.held"
    code: str
    detail: str
    digest: str
    action_class: ActionClass
    policy_revision: int
    expires_at: datetime
    twin: str | None = None


class ActionApproved(ActionEvent):
    """By a person, who sent the digest of what they saw, or by the policy."""

    type = "action.approved"
    approver: str | None = None
    role: str | None = None
    digest: str | None = None
    action_class: ActionClass
    policy_revision: int
    expires_at: datetime


class ActionRejected(ActionEvent):
    type = "action.rejected"
    by: str
    reason: str | None = None


class ActionRefused(ActionEvent):
    """A check failed before the claim."""

    type = "action.refused"
    code: str
    detail: str
    role: str | None = None
    revision: int
    twin: str | None = None


class ActionExpired(ActionEvent):
    type = "action.expired"
    code: Literal["proposal_expired", "pending_expired", "approval_expired"]
    detail: str


class ActionWithdrawn(ActionEvent):
    """Cancelled before its claim."""

    type = "action.withdrawn"
    by: str
    code: Literal["cancelled", "disconnected", "superseded"]
    detail: str


class ActionForestalled(ActionEvent):
    """A cancel overtook its proposal."""

    type = "action.forestalled"
    by: str
    key: str
    principal: str


class ActionClaimed(ActionEvent):
    """The holder of the ticket may send, once, before the deadline."""

    type = "action.claimed"
    ticket: str
    role: str
    grant_revision: int
    delegation_revision: int | None = None
    policy_revision: int
    deadline: datetime
    settle_lag: timedelta
    abortable: Abortable
    status_query: bool
    versions: tuple[Version | None, ...] | None = None
    """What the preconditions' records said."""
    prior: Any = None


class ClaimKeptAlive(ActionEvent):
    """Its holder says that the call has not ended."""

    type = "action.kept-alive"
    deadline: datetime


class ActionDoubted(ActionEvent):
    """The log came back shorter, and a claim on this action may have been in the part that was lost."""

    type = "action.doubted"
    by: str
    policy_revision: int
    deadline: datetime
    settle_lag: timedelta
    status_query: bool


class ActionUnknown(ActionEvent):
    """The wait is over and there is no verdict. The call may still be open."""

    type = "action.unknown"
    reason: str


class CallEnded(ActionEvent):
    """A call ended without changing the action's outcome."""

    type = "action.call-ended"
    outcome: Outcome
    reason: str
    code: int | None = None
    returned: bool = False
    reference: str | None = None
    version: Version | None = None


class Decided(ActionEvent):
    """A verdict. One that the call itself brought also ends that call."""

    source: Literal["call", "query"]
    reason: str
    code: int | None = None
    returned: bool = False


class ActionSettled(Decided):
    """The effect landed."""

    type = "action.settled"
    reference: str | None = None
    receipt: Any = None
    version: Version | None = None


class ActionReleased(Decided):
    """Proven not executed."""

    type = "action.released"


class ActionConflicted(ActionEvent):
    """The target has said both that the effect landed and that it did not."""

    type = "action.conflicted"
    detail: str


class CancelRequested(ActionEvent):
    type = "action.cancel-requested"
    by: str
    on_disconnect: bool = False
    abortable: Abortable


class StopAnswered(ActionEvent):
    """What the target said to the tool's cancel request."""

    type = "action.stop-answered"
    acknowledged: bool
    reason: str


class CancelConfirmed(ActionEvent):
    type = "action.cancel-confirmed"
    reason: str


class CancelUnknown(ActionEvent):
    type = "action.cancel-unknown"
    reason: str


class ActionReconciled(ActionEvent):
    """One status query, and what came back."""

    type = "action.reconciled"
    question: Question
    answer: Outcome
    reason: str
    code: int | None = None
    early: bool = False
    """A "no" that the target could still overturn."""


class ActionClosedUnknown(ActionEvent):
    type = "action.closed-unknown"
    by: str
    note: str
    reason: ReleaseReason
    evidence: str | None = None


class UndoProgressed(ActionEvent):
    """Recorded on the original as its compensation moves on."""

    type = "action.undo-progressed"
    compensation: str
    revoke_window: RevokeWindow
