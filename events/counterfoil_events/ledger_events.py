"""The facts of the authority (actors, grants, policy), and those that a partition keeps about itself."""

from counterfoil_events.commands import Reviewed
from counterfoil_events.event import Event
from counterfoil_events.policy import Policy
from counterfoil_events.values import ActorKind


class AuthorityEvent(Event):
    """Its sequence is the authority's revision."""

    by: str | None = None


class LedgerCreated(AuthorityEvent):
    """The log's first record."""

    type = "ledger.created"
    ledger: str
    format: int
    partitions: int
    public_key: str


class PolicyApplied(AuthorityEvent):
    type = "policy.applied"
    policy: Policy


class ActorAdded(AuthorityEvent):
    type = "actor.added"
    actor: str
    kind: ActorKind
    roles: tuple[str, ...]
    token_serial: int
    """Names the token, which derives from it and the ledger's secret."""


class TokenReplaced(AuthorityEvent):
    type = "actor.token-replaced"
    actor: str
    token_serial: int


class TokenWithdrawn(AuthorityEvent):
    type = "actor.token-withdrawn"
    actor: str


class RoleGranted(AuthorityEvent):
    type = "grant.given"
    actor: str
    role: str


class RoleRevoked(AuthorityEvent):
    type = "grant.revoked"
    actor: str
    role: str


class Delegated(AuthorityEvent):
    type = "delegation.given"
    person: str
    agent: str


class DelegationRevoked(AuthorityEvent):
    type = "delegation.revoked"
    person: str
    agent: str


Revocation = RoleRevoked | DelegationRevoked


class PartitionEvent(Event):
    pass


class PartitionTaken(PartitionEvent):
    """A new owner. Whatever an earlier one appends from here on is void."""

    type = "partition.taken"
    owner: str
    void_records: int = 0
    """How many records lie between the last batch that counts and this one: a rival's, or a forger's."""


class PartitionLeft(PartitionEvent):
    """The owner gave it up in good order, and will report the calls that it still has open."""

    type = "partition.left"


class RevisionApplied(PartitionEvent):
    """Every later decision in this partition is made under this revision of the authority."""

    type = "partition.revision-applied"
    revision: int


class CallsListed(PartitionEvent):
    """The calls that a revocation found open, at the moment when this partition applied it."""

    type = "partition.calls-listed"
    revision: int
    in_flight: tuple[str, ...]
    unknown: tuple[str, ...]
    """Their calls had ended, with nobody knowing to what effect."""
    left_out: int = 0
    """How many more there were than one record holds."""


class ReviewRecorded(PartitionEvent):
    """An auditor or an admin reviewed these actions as they stood. It changes none of them."""

    type = "review.recorded"
    review: str
    by: str
    records: tuple[Reviewed, ...]
    note: str | None = None


class LogShortened(PartitionEvent):
    """Records that were once acknowledged are gone. Nothing is claimed until an admin resumes."""

    type = "partition.shortened"
    detail: str


class LogResumed(PartitionEvent):
    type = "partition.resumed"
    by: str
    note: str


class CommandRefused(PartitionEvent):
    """It changed nothing."""

    type = "command.refused"
    code: str
    detail: str
    source: str | None = None
    id: str | None = None
    action: str | None = None
    verified: bool = True
    """False when `source` is only what the command claimed."""


class CommandRepeated(PartitionEvent):
    """It found nothing to do. Its id is kept, so that it cannot act when it is delivered again."""

    type = "command.repeated"
    action: str
    published: bool = False
    """Its sender waits for an answer on the outcomes topic."""
