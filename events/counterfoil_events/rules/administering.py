"""An admin's changes to the authority. One that changes nothing records nothing."""

from typing import assert_never

from counterfoil_events import commands as cmd
from counterfoil_events import ledger_events as ev
from counterfoil_events.authority import Actor, Authority
from counterfoil_events.policy import ADMIN, BUILT_IN_ROLES, parse_policy
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import ActorKind, Json

Change = tuple[type[ev.AuthorityEvent], Json]


def administer(authority: Authority, command: cmd.AuthorityCommand, serial: int) -> Change | None:
    """`serial` is unused so far, to name a new token."""
    match command:
        case cmd.ApplyPolicy():
            policy = parse_policy(command.toml.encode())
            same = authority.policy_revision and policy.model_dump() == authority.policy.model_dump()
            return None if same else (ev.PolicyApplied, {"policy": policy})
        case cmd.AddActor():
            if command.name in authority.actors:
                raise Refusal("actor_exists", f"there is already an actor {command.name}")
            _must_exist(authority, *command.roles)
            fields = {"actor": command.name, "kind": command.kind, "roles": command.roles, "token_serial": serial}
            return ev.ActorAdded, fields
        case cmd.ReplaceToken():
            return ev.TokenReplaced, {"actor": _actor(authority, command.actor).name, "token_serial": serial}
        case cmd.WithdrawToken():
            actor = _actor(authority, command.actor)
            _must_leave_an_admin(authority, actor)
            return (ev.TokenWithdrawn, dict(command)) if actor.token_serial else None
        case cmd.GrantRole():
            _must_exist(authority, command.role)
            return None if command.role in _actor(authority, command.actor).grants else (ev.RoleGranted, dict(command))
        case cmd.Delegate():
            person, agent = _actor(authority, command.person), _actor(authority, command.agent)
            if person.kind is not ActorKind.PERSON or agent.kind is ActorKind.PERSON:
                raise Refusal("invalid", "a person delegates to an agent or a service, in that order")
            return None if agent.name in person.delegates else (ev.Delegated, dict(command))
        case cmd.Revoke():
            return _revoke(authority, _actor(authority, command.actor), command)
    assert_never(command)


def _revoke(authority: Authority, actor: Actor, command: cmd.Revoke) -> Change | None:
    """Revoking twice is no error, so a second order can still cancel what the first left in flight."""
    if command.delegate in actor.delegates:
        return ev.DelegationRevoked, {"person": actor.name, "agent": command.delegate}
    if command.role in actor.grants:
        if command.role == ADMIN:
            _must_leave_an_admin(authority, actor)
        return ev.RoleRevoked, {"actor": actor.name, "role": command.role}
    if command.role in actor.revoked or command.delegate in actor.former_delegates:
        return None
    held = ", ".join(actor.grants if command.role else actor.delegates) or "none"
    raise Refusal("not_found", f"{actor.name} never had {command.role or command.delegate}; it has: {held}")


def order_of(revocation: ev.Revocation) -> cmd.Revoke:
    if isinstance(revocation, ev.RoleRevoked):
        return cmd.Revoke(actor=revocation.actor, role=revocation.role)
    return cmd.Revoke(actor=revocation.person, delegate=revocation.agent)


def _actor(authority: Authority, name: str) -> Actor:
    if name not in authority.actors:
        raise Refusal("not_found", f"there is no actor {name}")
    return authority.actors[name]


def _must_exist(authority: Authority, *roles: str) -> None:
    known = [*authority.policy.roles, *BUILT_IN_ROLES]
    for role in roles:
        if role not in known:
            raise Refusal("role_unknown", f"there is no role {role}; there are: {', '.join(known)}")


def _must_leave_an_admin(authority: Authority, leaving: Actor) -> None:
    others = (actor for actor in authority.actors.values() if actor is not leaving)
    if ADMIN in leaving.grants and not any(ADMIN in actor.grants and actor.token_serial for actor in others):
        raise Refusal("last_admin", f"{leaving.name} is the only admin")
