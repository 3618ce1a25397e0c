"""Who may do what: the actors, their grants and delegations, and every revision of the policy."""

from dataclasses import dataclass, field
from typing import Literal

from counterfoil_events import ledger_events as ev
from counterfoil_events.commands import Caller
from counterfoil_events.policy import Policy
from counterfoil_events.refusals import Refusal
from counterfoil_events.tool import Tool
from counterfoil_events.values import ActorKind

Right = Literal["tools", "approves", "undoes"]


@dataclass(slots=True)
class Actor:
    """Each of its maps leads to the revision that made the entry."""

    name: str
    kind: ActorKind
    token_serial: int | None
    grants: dict[str, int]
    revoked: dict[str, int] = field(default_factory=dict)
    delegates: dict[str, int] = field(default_factory=dict)
    former_delegates: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Authority:
    id: str = "authority"
    revision: int = 0
    narrowed_at: int = 0
    """The last revision that could have taken a right away."""
    actors: dict[str, Actor] = field(default_factory=dict)
    policy_revision: int = 0
    policies: dict[int, Policy] = field(default_factory=lambda: {0: Policy()})
    commands: set[str] = field(default_factory=set)
    revocations: list[ev.Revocation] = field(default_factory=list)

    @property
    def policy(self) -> Policy:
        return self.policies[self.policy_revision]

    def tool_at(self, name: str, policy_revision: int) -> Tool | None:
        policy = self.policies.get(policy_revision)
        return policy.tools.get(name) if policy else None

    def identify(self, caller: Caller) -> Actor:
        actor = self.actors.get(caller.name)
        if actor is None or actor.token_serial != caller.token_serial:
            raise Refusal("unauthenticated", "this token is not valid")
        return actor

    def role_with(self, grants: dict[str, int], right: Right, tool: str) -> str | None:
        roles = self.policy.roles
        for name in grants:
            if name in roles and tool in getattr(roles[name], right):
                return name
        return None

    def evolve(self, event: ev.AuthorityEvent) -> None:
        self.revision = revision = event.originator_version
        if event.command:
            self.commands.add(event.command)
        match event:
            case ev.PolicyApplied():
                self.policies[revision] = event.policy
                self.policy_revision = self.narrowed_at = revision
            case ev.ActorAdded():
                grants = dict.fromkeys(event.roles, revision)
                self.actors[event.actor] = Actor(event.actor, event.kind, event.token_serial, grants)
            case ev.TokenReplaced():
                self.actors[event.actor].token_serial = event.token_serial
            case ev.TokenWithdrawn():
                self.actors[event.actor].token_serial = None
                self.narrowed_at = revision
            case ev.RoleGranted():
                self.actors[event.actor].grants[event.role] = revision
            case ev.RoleRevoked():
                del self.actors[event.actor].grants[event.role]
                self.actors[event.actor].revoked[event.role] = self.narrowed_at = revision
                self.revocations.append(event)
            case ev.Delegated():
                self.actors[event.person].delegates[event.agent] = revision
            case ev.DelegationRevoked():
                del self.actors[event.person].delegates[event.agent]
                self.actors[event.person].former_delegates[event.agent] = self.narrowed_at = revision
                self.revocations.append(event)
