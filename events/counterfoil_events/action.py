"""The state of one action: the fold of its events."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from counterfoil_events import action_events as ev
from counterfoil_events.identity import HELD
from counterfoil_events.proposal import Proposal
from counterfoil_events.transitions import TRANSITIONS, UNCLAIMED, IllegalTransition, Phase
from counterfoil_events.values import (
    UNDO_OPEN,
    Abortable,
    ActionClass,
    CancelState,
    Disposition,
    Json,
    Outcome,
    RevokeWindow,
    Version,
    overall,
)

UNPROPOSED = Proposal(key="-", tool="_")


@dataclass(slots=True)
class Claim:
    """One attempt that was allowed to send."""

    attempt: int
    ticket: str | None
    action_class: ActionClass | None
    policy_revision: int
    claimed_at: datetime
    deadline: datetime
    settle_lag: timedelta
    status_query: bool
    lease: timedelta
    """From the claim, or the latest sign of life, to the deadline."""
    abortable: Abortable = Abortable.UNKNOWN
    outcome: Outcome = Outcome.UNKNOWN
    overdue: bool = False
    ended_at: datetime | None = None
    returned: bool = False
    code: int | None = None
    cancel: CancelState | None = None
    failed_first: bool = False
    """The call had returned an error before anyone asked it to stop."""
    stop_acknowledged: bool | None = None

    @property
    def is_held(self) -> bool:
        """By the caller, who runs the tool."""
        return self.ticket is not None and self.ticket.startswith(HELD)


@dataclass(slots=True)
class Action:
    id: str
    sequence: int = 0
    phase: Phase = Phase.NEW
    updated_at: datetime | None = None

    proposal: Proposal = UNPROPOSED
    proposer: str = ""
    principal: str = ""
    fingerprint: str = ""
    twin_marks: tuple[str, ...] = ()
    original: ev.Original | None = None
    attempt: int = 0
    order: int = 0
    proposed_at: datetime | None = None

    # The route of the present attempt.
    action_class: ActionClass | None = None
    policy_revision: int = 0
    code: str | None = None
    detail: str | None = None
    digest: str | None = None
    twin: str | None = None
    held_for: str | None = None
    """The code under which a person was last shown it."""
    approver: str | None = None
    expires_at: datetime | None = None

    claims: list[Claim] = field(default_factory=list)
    outcome: Outcome | None = None
    calling: bool = False
    """A call may still be open."""
    prior: Any = None
    version_before: Version | None = None
    version_after: Version | None = None
    reference: str | None = None
    receipt: Any = None
    settled_at: datetime | None = None
    conflict: bool = False
    disposition: Disposition | None = None
    revoke_window: RevokeWindow | None = None

    unknown_since: datetime | None = None
    asked_at: datetime | None = None
    last_answer: Outcome | None = None
    ask_again: bool = False
    """The target said "no" too early."""

    @property
    def unresolved(self) -> bool:
        """It may yet have an effect, or have had one."""
        return self.phase in UNCLAIMED or self.outcome is Outcome.UNKNOWN

    @property
    def is_open(self) -> bool:
        return (
            self.calling
            or self.unresolved
            or self.revoke_window in UNDO_OPEN
            or any(claim.cancel is CancelState.REQUESTED for claim in self.claims)
        )

    def names(self) -> Json:
        """What templates and CEL may use. A name that the action lacks is left out."""
        proposal = self.proposal
        names: Json = {"id": self.id, "key": proposal.key, "payload": proposal.payload}
        if not (proposal.target or proposal.preconditions or self.original or self.claims):
            return names
        record, version = None, None
        if proposal.preconditions:
            record, version = proposal.preconditions[0].record, proposal.preconditions[0].version
        optional = {
            "target": proposal.target,
            "record": record,
            "version": self.version_before if version is None else version,
            "prior": self.original.prior if self.original else self.prior,
            "original": self.original and {name: value for name, value in self.original if value is not None},
        }
        return names | {name: value for name, value in optional.items() if value is not None}

    def claim_of(self, attempt: int) -> Claim:
        return next(claim for claim in reversed(self.claims) if claim.attempt == attempt)

    def evolve(self, event: ev.ActionEvent) -> None:
        try:
            phase = TRANSITIONS[self.phase, type(event)]
        except KeyError:
            raise IllegalTransition(f"{event.type} cannot follow {self.phase} in {self.id}") from None
        if type(event) in ROUTE_EVENTS:
            self._follow_route(event)
        else:
            self._follow_call(event)
            self.outcome = overall([claim.outcome for claim in self.claims])
            self.calling = any(claim.ended_at is None for claim in self.claims)
        self.phase, self.sequence, self.updated_at = phase, event.originator_version, event.timestamp

    def _follow_route(self, event: ev.ActionEvent) -> None:
        match event:
            case ev.ActionProposed():
                self.order = self.order if self.outcome is Outcome.UNKNOWN else event.order
                self.proposal, self.proposer, self.principal = event.proposal, event.proposer, event.principal
                self.fingerprint, self.twin_marks, self.original = event.fingerprint, event.twin_marks, event.original
                self.attempt, self.action_class = event.attempt, event.action_class
                self.proposed_at = self.proposed_at or event.timestamp
                self.code = self.detail = self.digest = self.twin = self.approver = None
                self.expires_at = self.held_for = None
            case ev.ActionApproved():
                self.approver, self.code, self.detail = event.approver, None, None
                self.action_class, self.policy_revision = event.action_class, event.policy_revision
                self.expires_at = event.expires_at
            case ev.ActionHeld():
                self.approver, self.code, self.detail, self.held_for = None, event.code, event.detail, event.code
                self.action_class, self.policy_revision = event.action_class, event.policy_revision
                self.expires_at, self.digest, self.twin = event.expires_at, event.digest, event.twin
            case ev.ActionRefused():
                self.code, self.detail, self.twin, self.expires_at = event.code, event.detail, event.twin, None
            case ev.ActionExpired() | ev.ActionWithdrawn():
                self.code, self.detail, self.expires_at = event.code, event.detail, None
            case ev.ActionRejected():
                self.code, self.expires_at = "rejected", None
                self.detail = f"{event.by} rejected it" + (f" ({event.reason})" if event.reason else "")
            case ev.ActionForestalled():
                self.proposal = UNPROPOSED.model_copy(update={"key": event.key})
                self.proposer, self.principal, self.proposed_at = event.by, event.principal, event.timestamp
                self.code, self.detail = "cancelled", f"{event.by} cancelled it before it was proposed"

    def _follow_call(self, event: ev.ActionEvent) -> None:
        match event:
            case ev.ActionClaimed():
                self._add_claim(event, event.ticket).abortable = event.abortable
                self.prior, self.version_before = event.prior, event.versions[0] if event.versions else None
            case ev.ActionSettled():
                self._decide(event, Outcome.EXECUTED)
                self.reference, self.receipt, self.version_after = event.reference, event.receipt, event.version
                self.settled_at, self.code, self.detail, self.expires_at = event.timestamp, None, None, None
            case ev.ActionReleased():
                self._decide(event, Outcome.NOT_EXECUTED)
                self.detail = self.detail if self.code else event.reason
            case ev.CallEnded():
                self._end_call(event, event.outcome)
                self.reference = self.reference or event.reference
                self.version_after = event.version if self.version_after is None else self.version_after
            case ev.ClaimKeptAlive():
                claim = self.claim_of(event.attempt)
                claim.deadline, claim.ended_at = event.deadline, None
            case ev.ActionUnknown():
                self.claims[-1].overdue, self.unknown_since, self.detail = True, event.timestamp, event.reason
            case ev.ActionDoubted():
                self._add_claim(event, None).overdue = True
                self.unknown_since, self.code, self.detail = event.timestamp, None, "the log came back shorter"
            case ev.ActionReconciled():
                self.asked_at, self.last_answer = event.question.began, event.answer
                self.ask_again = event.early or (self.ask_again and not event.question.final)
            case ev.CancelRequested():
                claim = self.claim_of(event.attempt)
                claim.cancel, claim.failed_first = CancelState.REQUESTED, claim.returned and (claim.code or 0) >= 300
            case ev.StopAnswered():
                self.claim_of(event.attempt).stop_acknowledged = event.acknowledged
            case ev.CancelConfirmed():
                self.claim_of(event.attempt).cancel = CancelState.CONFIRMED
            case ev.CancelUnknown():
                self.claim_of(event.attempt).cancel = CancelState.UNKNOWN
            case ev.ActionClosedUnknown():
                self.disposition, self.code, self.expires_at = Disposition.CLOSED_UNKNOWN, None, None
            case ev.ActionConflicted():
                self.conflict, self.detail = True, event.detail
            case ev.UndoProgressed():
                self.revoke_window = event.revoke_window

    def _add_claim(self, event: ev.ActionClaimed | ev.ActionDoubted, ticket: str | None) -> Claim:
        claim = Claim(
            attempt=event.attempt,
            ticket=ticket,
            action_class=self.action_class,
            policy_revision=event.policy_revision,
            claimed_at=event.timestamp,
            deadline=event.deadline,
            settle_lag=event.settle_lag,
            status_query=event.status_query,
            lease=event.deadline - event.timestamp,
        )
        self.claims.append(claim)
        self.expires_at = self.last_answer = None
        self.ask_again = False
        return claim

    def _decide(self, event: ev.Decided, outcome: Outcome) -> None:
        """A query speaks of the action, so its "no" covers every attempt; a call speaks only of its own."""
        if event.source == "call":
            self._end_call(event, outcome)
        else:
            for claim in self.claims if outcome is Outcome.NOT_EXECUTED else [self.claim_of(event.attempt)]:
                claim.outcome = outcome

    def _end_call(self, event: ev.Decided | ev.CallEnded, outcome: Outcome) -> None:
        claim = self.claim_of(event.attempt)
        claim.ended_at, claim.returned, claim.code = event.timestamp, event.returned, event.code
        if outcome is not Outcome.UNKNOWN and claim.outcome is not Outcome.EXECUTED:
            claim.outcome = outcome


ROUTE_EVENTS = {
    ev.ActionProposed,
    ev.ActionApproved,
    ev.ActionHeld,
    ev.ActionRefused,
    ev.ActionExpired,
    ev.ActionWithdrawn,
    ev.ActionRejected,
    ev.ActionForestalled,
}
