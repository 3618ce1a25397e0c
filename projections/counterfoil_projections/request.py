"""The request layer: what allowed this call, at that moment? It does not prove that the call ran."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import ClassVar, Literal

from counterfoil_events import action_events as ev
from counterfoil_events.event import Event
from counterfoil_events.ledger_events import CommandRefused
from counterfoil_events.values import ActionClass

MAX_REFUSED_COMMANDS = 100  # the latest; the log keeps them all


@dataclass
class Authorization:
    """One attempt. Its role and revisions are those that its claim froze, never today's."""

    attempt: int = 0
    proposer: str | None = None
    proposed_at: datetime | None = None
    decision: str | None = None
    """pending, approved, claimed, rejected, refused, expired or withdrawn."""
    decided_by: str | None = None
    code: str | None = None
    detail: str | None = None
    twin: str | None = None
    approver: str | None = None
    """Null when the policy approved."""
    approver_role: str | None = None
    digest: str | None = None
    approved_at: datetime | None = None
    role: str | None = None
    grant_revision: int | None = None
    delegation_revision: int | None = None
    policy_revision: int | Literal["unknown"] | None = None
    refused_at_revision: int | None = None
    claimed_at: datetime | None = None


@dataclass
class RefusedCommand:
    at: datetime
    by: str | None
    code: str
    detail: str


@dataclass
class RequestLayer(Authorization):
    """The latest attempt, with the others in `earlier`."""

    reads: ClassVar[tuple[type[Event], ...]] = (
        ev.ActionProposed,
        ev.ActionForestalled,
        ev.ActionHeld,
        ev.ActionApproved,
        ev.ActionClaimed,
        ev.ActionDoubted,
        ev.ActionRejected,
        ev.ActionRefused,
        ev.ActionExpired,
        ev.ActionWithdrawn,
        CommandRefused,
    )

    key: str | None = None
    tool: str | None = None
    action_class: ActionClass | None = None
    target: str | None = None
    fingerprint: str | None = None
    principal: str | None = None
    earlier: list[Authorization] = field(default_factory=list)
    refused_commands: list[RefusedCommand] = field(default_factory=list)
    behind: bool = False

    def evolve(self, event: Event) -> None:
        match event:
            case ev.ActionProposed():
                self._start_attempt()
                proposal = event.proposal
                self.key, self.tool, self.target = proposal.key, proposal.tool, proposal.target
                self.attempt, self.proposer, self.principal = event.attempt, event.proposer, event.principal
                self.fingerprint, self.action_class = event.fingerprint, event.action_class
                self.proposed_at = event.timestamp
            case ev.ActionApproved():
                self.decision, self.approver, self.approver_role = "approved", event.approver, event.role
                self.digest, self.approved_at = event.digest, event.timestamp
                self.policy_revision, self.action_class = event.policy_revision, event.action_class
            case ev.ActionClaimed():
                self.decision, self.role, self.claimed_at = "claimed", event.role, event.timestamp
                self.grant_revision, self.delegation_revision = event.grant_revision, event.delegation_revision
                self.policy_revision = event.policy_revision
            case ev.ActionDoubted():
                self.decision, self.role, self.policy_revision = "claimed", "unknown", "unknown"
                self.code, self.detail = "log_shortened", "a claim may have been in the part of the log that was lost"
            case ev.ActionHeld():
                self.decision, self.code, self.detail, self.twin = "pending", event.code, event.detail, event.twin
                self.approver = self.approver_role = self.approved_at = None
                self.digest, self.policy_revision = event.digest, event.policy_revision
                self.action_class = event.action_class
            case ev.ActionRefused():
                self.decision, self.code, self.detail, self.twin = "refused", event.code, event.detail, event.twin
                self.role, self.refused_at_revision = event.role, event.revision
            case ev.ActionRejected():
                self.decision, self.decided_by, self.code, self.detail = "rejected", event.by, "rejected", event.reason
            case ev.ActionExpired():
                self.decision, self.code, self.detail = "expired", event.code, event.detail
            case ev.ActionWithdrawn():
                self.decision, self.decided_by, self.code, self.detail = "withdrawn", event.by, event.code, event.detail
            case ev.ActionForestalled():
                self.decision, self.decided_by, self.code = "withdrawn", event.by, "cancelled"
                self.key, self.principal = event.key, event.principal
            case CommandRefused():
                self.refused_commands.append(RefusedCommand(event.timestamp, event.source, event.code, event.detail))
                del self.refused_commands[:-MAX_REFUSED_COMMANDS]

    def _start_attempt(self) -> None:
        if self.decision:
            if self.attempt:
                self.earlier.append(Authorization(*(getattr(self, each.name) for each in fields(Authorization))))
            Authorization.__init__(self)
