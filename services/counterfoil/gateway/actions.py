"""Operations on one action, and the search for actions."""

from typing import Any

from counterfoil.gateway import queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.leaving import until_gone
from counterfoil.ledger.answers import Answer
from counterfoil_events import commands as cmd
from counterfoil_events.identity import action_id
from counterfoil_events.policy import ADMIN, AUDITOR
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules.access import runs_for_anyone
from counterfoil_events.values import ActorKind, Status
from counterfoil_events.views import ActionView, Page
from counterfoil_projections.evidence import Evidence
from counterfoil_projections.listing import Search, Viewer


def subject_of(call: Call[Any, Any]) -> str:
    """The action that a key in the body names."""
    return action_id(call.body.on_behalf_of or call.caller.name, call.body.key)


async def _order(gateway: Gateway, call: Call[Any, Any], subject: str = "") -> ActionView:
    return (await gateway.order(call, call.body, subject or call.action, call.query.wait)).view


def unless_refused(action: ActionView) -> ActionView:
    if action.status is Status.REFUSED and action.code:
        raise Refusal(action.code, action.detail or "", action=action)
    return action


async def propose(gateway: Gateway, call: Call[Proposal, queries.Proposing]) -> ActionView:
    """Propose an action. The same key again gives the action as it stands."""
    if not call.query.cancel_on_disconnect:
        return unless_refused(await _order(gateway, call, subject_of(call)))
    taken = await gateway.order(call, call.body, subject_of(call), 0)  # one that is refused must cancel nothing
    if not taken.waiting:
        return unless_refused(taken.view)
    waited = await until_gone(gateway.inspect(call.caller, taken.view.id, call.query.wait), call.gone)
    answer = waited or await abandon(gateway, call)
    return unless_refused(answer.view.model_copy(update={"replayed": taken.view.replayed}))


async def abandon(gateway: Gateway, call: Call[Proposal, queries.Proposing]) -> Answer:
    cancel = cmd.CancelAction(on_disconnect=True)
    return await gateway.order(Call(call.caller, None, None), cancel, subject_of(call), 0)


async def get(gateway: Gateway, call: Call[None, queries.Following]) -> ActionView:
    """Look at an action, or wait for it."""
    return (await gateway.inspect(call.caller, call.action, call.query.wait, call.query.until)).view


async def approve(gateway: Gateway, call: Call[cmd.ApproveAction, queries.Wait]) -> ActionView:
    """Approve what has this digest."""
    return unless_refused(await _order(gateway, call))


async def reject(gateway: Gateway, call: Call[cmd.RejectAction, queries.Wait]) -> ActionView:
    """Reject an action that waits, which spends its key."""
    return await _order(gateway, call)


async def cancel(gateway: Gateway, call: Call[cmd.CancelAction, queries.Wait]) -> ActionView:
    """Withdraw an action, or ask its call to stop."""
    return await _order(gateway, call)


async def cancel_key(gateway: Gateway, call: Call[cmd.CancelKey, queries.Wait]) -> ActionView:
    """Cancel by key, even before the proposal has arrived."""
    return await _order(gateway, call, subject_of(call))


async def reconcile(gateway: Gateway, call: Call[cmd.ReconcileAction, queries.Await]) -> ActionView:
    """Ask the target, with one GET, what became of an action."""
    return await _order(gateway, call)


async def release(gateway: Gateway, call: Call[cmd.ReleaseAction, queries.Wait]) -> ActionView:
    """Close a stuck claim. Its outcome stays unknown, and its key never runs again."""
    return await _order(gateway, call)


async def undo(gateway: Gateway, call: Call[cmd.UndoAction, queries.Await]) -> ActionView:
    """Run an executed action's compensation, and answer with that."""
    return unless_refused(await _order(gateway, call))


async def evidence(gateway: Gateway, call: Call[None, queries.Nothing]) -> Evidence:
    """An action's three layers."""
    return (await gateway.layers.evidence([await gateway.inspect(call.caller, call.action)]))[0]


async def search(gateway: Gateway, call: Call[None, Search]) -> Page:
    """The actions that the caller may see, oldest first."""
    return await gateway.layers.search(call.query, await viewer(gateway, call.caller))


async def viewer(gateway: Gateway, caller: cmd.Caller) -> Viewer | None:
    """None for one who sees everything."""
    actor = await gateway.actor(caller)
    if not actor.grants.keys().isdisjoint((ADMIN, AUDITOR)):
        return None
    roles = [role for name, role in gateway.authority.policy.roles.items() if name in actor.grants]
    approves = [tool for role in roles for tool in role.approves if actor.kind is ActorKind.PERSON]
    undoes = [tool for role in roles for tool in role.undoes]
    return Viewer(actor.name, approves, undoes, runs_for_anyone(gateway.authority, actor))
