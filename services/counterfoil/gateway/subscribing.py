"""Outcomes for those without Kafka. The reader holds its own place, so nothing is kept or queued for it."""

import re
from collections.abc import AsyncGenerator
from time import monotonic

from pydantic import BaseModel

from counterfoil.gateway import actions
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.operation import Operation
from counterfoil_events.commands import Caller
from counterfoil_events.policy import SUBSCRIBER
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Model
from counterfoil_projections.feed import Offsets
from counterfoil_projections.published import Mark, OutcomeEvent, OutcomePage

QUIET_SECONDS = 2  # then the token is checked again, and the reader gets a sign of life


class Since(Model):
    after: str | None = None
    """A cursor, or `now`. By default, from the first outcome. `Last-Event-ID` overrides it."""


class Reader:
    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        self._gateway, self._caller, self._ledger = gateway, caller, gateway.keeper.ledger.ledger

    async def start(self, after: str | None) -> None:
        self._roles = set((await self._gateway.actor(self._caller)).grants)
        self._ends = await self._gateway.layers.ends()
        self.place = self._parse(after) if after else dict.fromkeys(self._ends, 0)

    def _parse(self, cursor: str) -> Offsets:
        if cursor == "now":
            return dict(self._ends)
        if not re.fullmatch(rf"{re.escape(self._ledger)}(-[0-9]{{1,18}}){{{len(self._ends)}}}", cursor):
            raise Refusal("invalid", "after: this is neither `now` nor a cursor that this ledger gave")
        place = dict(zip(self._ends, map(int, cursor.split("-")[1:]), strict=True))
        if any(place[part] > end for part, end in self._ends.items()):
            raise Refusal("invalid", "after: the log ends before this cursor, so read again from the start")
        return place

    @property
    def cursor(self) -> str:
        return "-".join([self._ledger, *map(str, self.place.values())])

    async def page(self, wait: float) -> OutcomePage:
        """Rights are read after the limits, so nothing that follows a withdrawal is shown."""
        gateway = self._gateway
        fed = await gateway.layers.fed_beyond(self.place, wait)
        limits = {part: position.offset for part, position in fed.items()}
        viewer = await actions.viewer(gateway, self._caller)
        roles = set(gateway.authority.identify(self._caller).grants)
        if lost := self._roles - roles:
            raise Refusal("forbidden", f"{self._caller.name} no longer has the role {min(lost)}")
        self._roles = roles
        rows, reached = await gateway.layers.outcomes(self.place, limits, None if SUBSCRIBER in roles else viewer)
        items = []
        for part, offset, text in rows:
            self.place[part] = offset
            items.append(OutcomeEvent.model_validate_json(text).model_copy(update={"cursor": self.cursor}))
        self.place = reached
        behind = any(
            reached[part] < at.offset or at.seen < max(reached[part], self._ends[part]) for part, at in fed.items()
        )
        return OutcomePage(items=items, cursor=self.cursor, behind=behind)


async def outcomes(gateway: Gateway, call: Call[None, Since]) -> OutcomePage:
    """The outcomes that the caller may see, a page at a time or as a stream."""
    reader = Reader(gateway, call.caller)
    await reader.start(call.last_event_id or call.query.after)
    return await reader.page(0)


async def follow(gateway: Gateway, call: Call[None, Since]) -> AsyncGenerator[tuple[str, BaseModel] | None]:
    reader = Reader(gateway, call.caller)
    await reader.start(call.last_event_id or call.query.after)
    behind, marked = None, monotonic()
    while not gateway.router.closing:
        page = await reader.page(0 if behind is None else QUIET_SECONDS)
        for event in page.items:
            yield str(event.cursor), event
        if page.items or page.behind != behind or monotonic() - marked >= QUIET_SECONDS:
            yield page.cursor, Mark(cursor=page.cursor, behind=page.behind)
            behind, marked = page.behind, monotonic()
    raise Refusal("unavailable", "this gateway is stopping")


OPERATIONS = [Operation("GET /v1/outcomes", outcomes, follow)]
