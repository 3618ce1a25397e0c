"""An action each time it changes, until it is resolved. It is read as it stands, so nothing queues for a reader."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from counterfoil.gateway import actions, queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.leaving import until_gone
from counterfoil.log.port import LogUnavailable
from counterfoil_events.commands import Caller
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import UNDO_OPEN, CancelState
from counterfoil_events.views import ActionView

QUIET_SECONDS = 10  # then the token is checked again, and the reader gets a sign of life
Updates = AsyncGenerator[tuple[str, ActionView] | None]


async def of_action(gateway: Gateway, call: Call[None, queries.Following]) -> Updates:
    async for update in _follow(gateway, call.caller, (await gateway.inspect(call.caller, call.action)).view):
        yield update


async def of_proposal(gateway: Gateway, call: Call[Proposal, queries.Proposing]) -> Updates:
    taking = asyncio.create_task(gateway.order(call, call.body, actions.subject_of(call), 0))
    try:
        taken = actions.unless_refused((await asyncio.shield(taking)).view)
        async with aclosing(_follow(gateway, call.caller, taken)) as updates:
            async for update in updates:
                yield update
    except (asyncio.CancelledError, GeneratorExit):
        with suppress(Refusal, LogUnavailable):
            await taking  # a proposal that is refused must cancel nothing
            if call.query.cancel_on_disconnect:
                await actions.abandon(gateway, call)
        raise


async def cancel_if_gone(gateway: Gateway, call: Call[Proposal, queries.Proposing], action: ActionView) -> None:
    """For a connection that outlives the proposal's answer."""

    async def ended() -> bool:
        while True:
            try:
                async for _ in _follow(gateway, None, action):
                    pass
                return True
            except Refusal:  # its partition is away, and the action still waits there
                await asyncio.sleep(1)

    with suppress(Refusal, LogUnavailable):
        if not await until_gone(ended(), call.gone):
            await actions.abandon(gateway, call)


async def _follow(gateway: Gateway, caller: Caller | None, action: ActionView) -> Updates:
    yield str(action.sequence), action
    while action.is_open or action.cancel is CancelState.REQUESTED or action.revoke_window in UNDO_OPEN:
        seen, action = action.sequence, (await gateway.inspect(caller, action.id, QUIET_SECONDS, action.sequence)).view
        if caller:
            gateway.authority.identify(caller)
        yield (str(action.sequence), action) if action.sequence > seen else None
