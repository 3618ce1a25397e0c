"""Operations on actors, grants and the policy."""

import os
from typing import Any

from counterfoil.gateway import queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.reviewing import report_on
from counterfoil_events import commands as cmd
from counterfoil_events.authority import Actor
from counterfoil_events.policy import Policy, parse_policy
from counterfoil_events.rules.access import must_be_admin
from counterfoil_events.rules.administering import order_of
from counterfoil_events.rules.reviewing import must_oversee
from counterfoil_events.views import ActorView, Issued, Revised, View
from counterfoil_projections.coverage import RevocationReport


class Actors(View):
    items: list[ActorView]


class PolicyInForce(View):
    revision: int
    policy: Policy


def _view(actor: Actor, policy: Policy) -> ActorView:
    roles = [policy.roles[name] for name in actor.grants if name in policy.roles]
    tools = {name: policy.tools[name].action_class for role in roles for name in role.tools}
    held = {"roles": list(actor.grants), "delegates": list(actor.delegates), "tools": tools}
    return ActorView(name=actor.name, kind=actor.kind, has_token=actor.token_serial is not None, **held)


async def _revise(gateway: Gateway, call: Call[Any, queries.Nothing]) -> Revised:
    revision, _ = await gateway.router.administer(call.body, call.caller, call.command_id)
    return Revised(revision=revision)


def _issued(gateway: Gateway, name: str) -> Issued:
    return Issued(name=name, token=gateway.keeper.keys.token(name, gateway.authority.actors[name].token_serial or 0))


async def me(gateway: Gateway, call: Call[None, queries.Nothing]) -> ActorView:
    """The holder of this token."""
    return _view(await gateway.actor(call.caller), gateway.authority.policy)


async def actors(gateway: Gateway, call: Call[None, queries.Nothing]) -> Actors:
    """Every actor. For admins and auditors."""
    must_oversee(await gateway.actor(call.caller))
    return Actors(items=[_view(actor, gateway.authority.policy) for actor in gateway.authority.actors.values()])


async def add_actor(gateway: Gateway, call: Call[cmd.AddActor, queries.Nothing]) -> Issued:
    """Add an actor. Its token is shown only here."""
    await gateway.keeper.change(call.body, call.caller)  # a partition that meets an unknown token catches up by itself
    return _issued(gateway, call.body.name)


async def replace_token(gateway: Gateway, call: Call[cmd.ReplaceToken, queries.Nothing]) -> Issued:
    """Give an actor a new token. The old one stops working."""
    await gateway.router.administer(call.body, call.caller, None)
    return _issued(gateway, call.body.actor)


async def withdraw_token(gateway: Gateway, call: Call[cmd.WithdrawToken, queries.Nothing]) -> Revised:
    """Withdraw an actor's token. What it proposed and is not yet claimed is refused."""
    return await _revise(gateway, call)


async def grant(gateway: Gateway, call: Call[cmd.GrantRole, queries.Nothing]) -> Revised:
    """Give an actor a role."""
    return await _revise(gateway, call)


async def delegate(gateway: Gateway, call: Call[cmd.Delegate, queries.Nothing]) -> Revised:
    """Let an agent act on behalf of a person."""
    return await _revise(gateway, call)


async def revoke(gateway: Gateway, call: Call[cmd.Revoke, queries.Wait]) -> RevocationReport:
    """Take away a role or a delegation, and report the calls in flight. `wait` follows them to their end."""
    revision, answers = await gateway.router.administer(call.body, call.caller, call.command_id)
    order = call.body.model_copy(update={"cancel_in_flight": False})
    made = (each for each in reversed(gateway.authority.revocations) if each.originator_version <= revision)
    open_now = [action for answer in answers for action in (*answer.in_flight, *answer.unknown)]
    return await report_on(gateway, next(each for each in made if order_of(each) == order), call.query.wait, open_now)


async def policy(gateway: Gateway, call: Call[None, queries.Nothing]) -> PolicyInForce:
    """The policy in force. For admins and auditors."""
    must_oversee(await gateway.actor(call.caller))
    return PolicyInForce(revision=gateway.authority.policy_revision, policy=gateway.authority.policy)


async def apply_policy(gateway: Gateway, call: Call[cmd.ApplyPolicy, queries.Nothing]) -> Revised:
    """Put a policy in force. Approvals that are not claimed yet go back to pending."""
    must_be_admin(await gateway.actor(call.caller))
    if gateway.router.local:
        parse_policy(call.body.toml.encode()).must_have(os.environ)
    return await _revise(gateway, call)


async def resume(gateway: Gateway, call: Call[cmd.ResumeLog, queries.Nothing]) -> Revised:
    """Let a ledger whose log came back shorter work again. Its open actions become unknown."""
    must_be_admin(await gateway.actor(call.caller))
    await gateway.router.ask_all(call.body, call.caller, gateway.router.new_id())
    return Revised(revision=gateway.authority.revision)
