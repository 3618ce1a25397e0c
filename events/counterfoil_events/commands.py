"""Orders to the ledger. Those that people and agents give are also the bodies of the HTTP API."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AwareDatetime, Field, StringConstraints, model_validator

from counterfoil_events.identity import ACTION_ID
from counterfoil_events.proposal import Proposal
from counterfoil_events.values import ActorKind, Key, Label, Model, Name, Outcome, ReleaseReason, Version

Note = Annotated[str, StringConstraints(strip_whitespace=True, min_length=8, max_length=500)]


class InspectAction(Model):
    pass


class ApproveAction(Model):
    digest: Label
    """The digest of what the approver was shown."""


class RejectAction(Model):
    reason: Annotated[str, StringConstraints(max_length=500)] | None = None


class CancelAction(Model):
    on_disconnect: bool = False
    """Only a dropped connection asks for it, so the key is not spent."""


class CancelKey(Model):
    """Cancels by key, which works even before the proposal has arrived."""

    key: Key
    on_behalf_of: Name | None = None


class ReconcileAction(Model):
    todays_policy: bool = False
    """Ask as today's policy says, not the one that the claim froze. For admins."""


class ReleaseAction(Model):
    note: Note
    reason: ReleaseReason
    evidence: Label | None = None
    """Where the check that `checked_elsewhere` speaks of can be found."""


class UndoAction(Model):
    version: Version | None = None
    """The version to overwrite, where the reply that would have told it was lost."""


class Held(Model):
    """About a claim that its caller holds."""

    holder: Annotated[str, StringConstraints(min_length=16, max_length=128)]
    """A secret of this one invocation. The log keeps only its hash."""


class ClaimAction(Held):
    attempt: int
    status_query: bool = False
    """The caller has a way to ask what became of it."""


class KeepAlive(Held):
    pass


class EndCall(Held):
    outcome: Outcome
    reason: Annotated[str, StringConstraints(max_length=500)] = "the tool returned"
    value: Any = None
    """Becomes the receipt."""
    stopped: bool = False
    """The tool stopped because it was asked to."""


class AddActor(Model):
    name: Name
    kind: ActorKind = ActorKind.AGENT
    roles: tuple[Name, ...] = ()


class ReplaceToken(Model):
    actor: Name


class WithdrawToken(Model):
    actor: Name


class GrantRole(Model):
    actor: Name
    role: Name


class Delegate(Model):
    person: Name
    agent: Name


class Revoke(Model):
    actor: Name
    role: Name | None = None
    delegate: Name | None = None
    """In place of a role: the agent that may no longer act for this person."""
    cancel_in_flight: bool = False

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.role is None) == (self.delegate is None):
            raise ValueError("give either role or delegate")
        return self


class ApplyPolicy(Model):
    toml: str
    """The text of the policy file."""


class ResumeLog(Model):
    """Lets a ledger whose log came back shorter work again."""

    note: Note


class Reviewed(Model):
    id: Annotated[str, StringConstraints(pattern=f"^{ACTION_ID.pattern}$")]
    sequence: int = Field(ge=1, strict=True)
    """The action's sequence in what the reviewer read."""


class RecordReview(Model):
    records: tuple[Reviewed, ...] = Field(min_length=1, max_length=1000)
    note: Annotated[str, StringConstraints(max_length=500)] | None = None

    @model_validator(mode="after")
    def _names_each_once(self) -> Self:
        if len({record.id for record in self.records}) < len(self.records):
            raise ValueError("name each action once")
        return self


# The services give the rest to each other.


class Advance(Model):
    """Look at the action again: a timer fired, its turn came, or the authority changed."""


class RecordRevision(Model):
    """Record this revision of the authority; for a revocation, also list the calls that it leaves in flight."""

    revision: int
    revocation: Revoke | None = None
    by: str = ""


class ReadShelf(Model):
    """A page of the partition's own events that are filed under this prefix."""

    prefix: str
    after: str = ""


class ListDoubts(Model):
    """A page of the actions whose evidence may have a gap."""

    principal: str | None = None
    tool: str | None = None
    run: str | None = None
    after: str = ""


class RefuseCommand(Model):
    """Record a command that could not be read or trusted."""

    code: str
    detail: str
    source: str | None = None
    id: str | None = None
    verified: bool = False


class ReportPreconditions(Model):
    sequence: int
    """The action's sequence when the reading began; a later one makes it worthless."""
    versions: tuple[Version | None, ...] = ()
    prior: Any = None
    error: str | None = None


class Verdict(Model):
    """What the target's words, or its silence, amount to."""

    outcome: Outcome
    reason: str
    code: int | None = None
    """The HTTP status, if a reply came."""
    reference: str | None = None
    receipt: Any = None
    version: Version | None = None


class ReportCall(Model):
    """The call has ended, and its connection is free or closed."""

    ticket: str
    verdict: Verdict
    returned: bool
    """The tool itself answered."""


class ReportStop(Model):
    attempt: int
    acknowledged: bool
    reason: str


class Question(Model):
    """A status query, with what was true when it began."""

    asked_by: str | None = None
    began: AwareDatetime
    claims: int
    final: bool
    """Every call had ended at least `settle_lag` before."""
    policy_revision: int


class ReportQuery(Model):
    question: Question
    verdict: Verdict


class BeginQuery(Model):
    """The caller is about to ask the target itself."""


class AnswerQuery(Model):
    question: Question
    """As the ledger gave it before the target was asked."""
    outcome: Outcome
    reason: Annotated[str, StringConstraints(max_length=500)]


AuthorityCommand = AddActor | ReplaceToken | WithdrawToken | GrantRole | Delegate | Revoke | ApplyPolicy
Look = InspectAction | ReadShelf | ListDoubts
Report = ReportPreconditions | ReportCall | ReportStop | ReportQuery
Command = (
    Proposal
    | Look
    | ApproveAction
    | RejectAction
    | CancelAction
    | CancelKey
    | ReconcileAction
    | ReleaseAction
    | UndoAction
    | ClaimAction
    | KeepAlive
    | EndCall
    | BeginQuery
    | AnswerQuery
    | AuthorityCommand
    | ResumeLog
    | RecordReview
    | Advance
    | RecordRevision
    | RefuseCommand
    | Report
)


class Caller(NamedTuple):
    name: str
    token_serial: int


@dataclass(slots=True)
class Request:
    """A command, with who gave it and how long they will wait."""

    command: Command
    subject: str = ""
    """The action's id, if the command concerns one."""
    caller: Caller | None = None
    """None when the ledger itself gives it."""
    id: str | None = None
    """A command with an id acts once, however often it arrives."""
    may_recur: bool = False
    """It could arrive again after its answer, so its id is recorded even if it does nothing."""
    published_at: datetime | None = None
    """When it was put on Kafka, if it came that way."""
    reply_to: str | None = None
    """The gateway that waits for its answer, if that is another process."""
    wait_seconds: float = 0
    until: Literal["rest", "call", "end"] | int = "rest"
    """`rest`: it needs a person, or its call has ended. `call`: no call is open. `end`: it is resolved.
    A number: its sequence is higher."""

    @property
    def is_published(self) -> bool:
        """Its sender hears only what is on the outcomes topic."""
        return self.caller is not None and self.published_at is not None and not self.reply_to

    @property
    def name(self) -> str | None:
        return self.id and f"{self.caller.name if self.caller else ''}/{self.id}"
