"""Operations for a tool that the caller runs. The holder's secret goes no further than this file."""

from typing import TypeVar

from counterfoil.gateway import queries
from counterfoil.gateway.actions import unless_refused
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.leaving import until_gone
from counterfoil_events import commands as cmd
from counterfoil_events.identity import held_ticket
from counterfoil_events.refusals import Refusal
from counterfoil_events.views import ActionView

H = TypeVar("H", bound=cmd.Held)


def _ticketed(command: H) -> H:
    return command.model_copy(update={"holder": held_ticket(command.holder)})


async def claim(gateway: Gateway, call: Call[cmd.ClaimAction, queries.Await]) -> ActionView:
    """Offer to run an approved action. Run it only if the answer's `hold.ticket` is this holder's."""
    request = cmd.Request(_ticketed(call.body), call.action, call.caller, wait_seconds=call.query.wait)
    answer = await until_gone(gateway.router.ask(request), call.gone)
    if answer is None:
        raise Refusal("not_held", "the caller left, and its offer went with it")
    return unless_refused(answer.or_raise().view)


async def keep_alive(gateway: Gateway, call: Call[cmd.KeepAlive, queries.Wait]) -> ActionView:
    """Say that the call has not ended. `wait` returns early if someone cancels it."""
    return (await gateway.order(call, _ticketed(call.body), call.action, call.query.wait)).view


async def end(gateway: Gateway, call: Call[cmd.EndCall, queries.Nothing]) -> ActionView:
    """Say how the call ended."""
    return (await gateway.order(call, _ticketed(call.body), call.action, 0)).view


async def question(gateway: Gateway, call: Call[cmd.BeginQuery, queries.Nothing]) -> cmd.Question:
    """Begin a status query that the caller makes itself."""
    asked = (await gateway.router.ask(cmd.Request(call.body, call.action, call.caller))).or_raise().question
    assert asked
    return asked


async def answer(gateway: Gateway, call: Call[cmd.AnswerQuery, queries.Nothing]) -> ActionView:
    """Record what the target said to that query."""
    return (await gateway.order(call, call.body, call.action, 0)).view
