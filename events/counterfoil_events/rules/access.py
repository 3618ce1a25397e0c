"""Who may see and touch an action. To anyone else it looks absent."""

from counterfoil_events.action import Action
from counterfoil_events.authority import Actor, Authority
from counterfoil_events.policy import ADMIN, AUDITOR
from counterfoil_events.refusals import Refusal
from counterfoil_events.transitions import Phase
from counterfoil_events.values import ActorKind


def undoing_role(authority: Authority, actor: Actor, action: Action) -> str | None:
    """The role by which the actor could have asked for this compensation."""
    return authority.role_with(actor.grants, "undoes", action.original.tool) if action.original else None


def approving_role(authority: Authority, actor: Actor, action: Action) -> str | None:
    if actor.kind is not ActorKind.PERSON:
        return None
    return authority.role_with(actor.grants, "approves", action.proposal.tool) or undoing_role(authority, actor, action)


def runs_for_anyone(authority: Authority, actor: Actor) -> list[str]:
    """The tools that it has, and that the ledger cannot call itself."""
    policy = authority.policy
    own = (tool for name, role in policy.roles.items() if name in actor.grants for tool in role.tools)
    return [tool for tool in own if not policy.tools[tool].call]


def may_run(authority: Authority, actor: Actor, action: Action) -> bool:
    """A tool that has no call is run by whoever proposed it, and a compensation by any whose role has that tool."""
    if action.original:
        return action.proposal.tool in runs_for_anyone(authority, actor)
    return actor.name == action.proposer


def may_handle(authority: Authority, actor: Actor, action: Action) -> bool:
    return (
        actor.name in (action.proposer, action.principal)
        or ADMIN in actor.grants
        or may_run(authority, actor, action)
        or bool(approving_role(authority, actor, action) or undoing_role(authority, actor, action))
    )


def must_see(authority: Authority, actor: Actor, action: Action) -> None:
    if action.phase is Phase.NEW or not (may_handle(authority, actor, action) or AUDITOR in actor.grants):
        raise Refusal("not_found", f"there is no action {action.id}")


def must_handle(authority: Authority, actor: Actor, action: Action) -> None:
    must_see(authority, actor, action)
    if not may_handle(authority, actor, action):
        raise Refusal("forbidden", "an auditor may only look")


def must_be_admin(actor: Actor) -> None:
    if ADMIN not in actor.grants:
        raise Refusal("forbidden", f"only an admin may do this, and {actor.name} is not one")


def delegation(authority: Authority, person: str, agent: str) -> int | None:
    """The revision that lets the agent act for the person. Nobody needs one to act for themselves."""
    if person == agent:
        return None
    actor = authority.actors.get(person)
    if actor is None or agent not in actor.delegates:
        revoked = actor and actor.former_delegates.get(agent)
        raise Refusal("not_delegated", f"{agent} may not act for {person}", revision=revoked or authority.revision)
    return actor.delegates[agent]
