"""What every operation can use, and the form of one call."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from counterfoil.auditing.prover import Prover
from counterfoil.gateway.admission import Admission
from counterfoil.gateway.layers import Layers
from counterfoil.ledger.answers import Answer
from counterfoil.ledger.router import Router
from counterfoil.metrics import LATENCY
from counterfoil_events.authority import Actor
from counterfoil_events.commands import Caller, Command, InspectAction, Request
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal

B = TypeVar("B")
Q = TypeVar("Q")


@dataclass(slots=True)
class Call(Generic[B, Q]):
    caller: Caller
    body: B
    query: Q
    action: str = ""
    """The id in its path."""
    command_id: str | None = None
    """Given by a caller who may send the same command again."""
    last_event_id: str | None = None
    """Where a stream broke off."""
    gone: Callable[[], Awaitable[Any]] = asyncio.Future
    """Returns once the caller's connection has dropped."""


class Gateway:
    def __init__(self, router: Router, layers: Layers, prover: Prover) -> None:
        self.router, self.layers, self.prover, self.keeper = router, layers, prover, router.authority
        self.authority = self.keeper.state
        self._admission = Admission()

    async def authenticate(self, token: str) -> Caller:
        """Only names the caller. Whether the token still stands is checked where the command is decided."""
        keys = self.keeper.keys
        if (caller := keys.holder(token, self.authority)) is None and token.startswith("cf_"):
            await self.keeper.catch_up()
            caller = keys.holder(token, self.authority)
        if caller is None:
            raise Refusal("unauthenticated", "this token is not valid" if token else "there is no bearer token")
        return caller

    async def actor(self, caller: Caller) -> Actor:
        """As of now, for an answer that no partition decides."""
        await self.keeper.catch_up()
        return self.authority.identify(caller)

    async def order(self, call: Call[Any, Any], command: Command, subject: str, wait: float) -> Answer:
        name = call.command_id or self.router.new_id()
        request = Request(command, subject, call.caller, name, call.command_id is not None, wait_seconds=wait)
        if not isinstance(command, Proposal):
            return (await self.router.ask(request)).or_raise()
        began, places = (
            self.keeper.clock.monotonic(),
            self._admission.enter(call.caller.name, len(to_json(command.payload))),
        )
        try:
            return (await self.router.ask(request)).or_raise()
        finally:
            self._admission.leave(call.caller.name, places)
            LATENCY.observe(self.keeper.clock.monotonic() - began)

    async def inspect(self, caller: Caller | None, subject: str, wait: float = 0, until: Any = "rest") -> Answer:
        """With no caller, the gateway has already decided who may see it."""
        request = Request(INSPECT, subject, caller, wait_seconds=wait, until=until)
        return (await self.router.ask(request)).or_raise()


Stream = Callable[[Gateway, Call[Any, Any]], AsyncGenerator[tuple[str, BaseModel] | None]]
"""Yields each item with its id, and None when it has only waited."""
INSPECT = InspectAction()
