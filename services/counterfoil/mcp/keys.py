"""MCP has no keys. A call gets a new one, unless the same write is open or unknown."""

import json
from secrets import token_hex

from counterfoil.client import Action, AsyncClient, Refused
from counterfoil_events.values import Json, Status

MAX_REMEMBERED = 1000


class Keys:
    """The ledger's rule on twins finds the open write, so a proxy that starts again needs no memory."""

    def __init__(self, ledger: AsyncClient) -> None:
        self._ledger = ledger
        self._left_open: dict[str, str] = {}

    def remember(self, action: Action) -> None:
        """So that asking again hears of a rejection, and puts no refused twin on the record."""
        self._left_open[_content(action.tool, action.payload)] = action.id
        if len(self._left_open) > MAX_REMEMBERED:
            del self._left_open[next(iter(self._left_open))]

    async def action_for(self, tool: str, payload: Json) -> Action:
        if known := self._left_open.pop(_content(tool, payload), None):
            action = await self._ledger.get(known)
            if action.is_open or action.status is Status.REJECTED:
                return action
        try:
            return await self._ledger.propose(tool, payload, key=f"mcp:{token_hex(12)}", wait=0)
        except Refused as refused:
            if not (refused.code == "twin_unresolved" and refused.action and refused.action.twin):
                raise
            twin = await self._ledger.get(refused.action.twin)
            if twin.payload != payload:
                raise
        return await self._after(twin, tool, payload) if twin.disposition else twin

    async def _after(self, action: Action, tool: str, payload: Json) -> Action:
        """A write that an admin closed stays a twin for ever, so each later one is a repeat, which a person sees.

        Each takes its key from the one before, so that an open one is found again.
        """
        while True:
            action = await self._ledger.propose(tool, payload, key=f"mcp:after:{action.id}", repeat=True, wait=0)
            if action.is_open or not action.replayed:
                return action


def _content(tool: str | None, payload: Json) -> str:
    return json.dumps([tool, payload], sort_keys=True)
