"""Reads the projectors' tables. It waits a little for one that is behind, and then says that it is.

Tables that cannot be reached count as tables that have read nothing.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from counterfoil.ledger.answers import Answer
from counterfoil.log.port import Log
from counterfoil_events.identity import partition_of
from counterfoil_events.views import Page
from counterfoil_projections.database import TablesUnavailable
from counterfoil_projections.evidence import Behind, Evidence
from counterfoil_projections.feed import Offsets
from counterfoil_projections.folding import LAYERS
from counterfoil_projections.listing import Listing, Search, Viewer, visible_to
from counterfoil_projections.tables import Position, Tables

T = TypeVar("T")
Positions = dict[int, Position]
PATIENCE_SECONDS = 2.0
POLL_SECONDS = 0.005
FEED_POLL_SECONDS = 0.05  # every open stream looks this often


class Layers:
    def __init__(self, tables: Mapping[str, Tables[Any]], log: Log, partitions: int) -> None:
        self._tables, self._log, self._partitions = tables, log, partitions
        self._listing = cast(Listing, tables["outcomes"])

    async def evidence(self, answers: list[Answer]) -> list[Evidence]:
        """Each answer says how far a projector must have read to know all that the action's owner knew."""
        actions = [answer.view for answer in answers]
        needs = [{partition_of(answer.view.id, self._partitions): answer.position} for answer in answers]
        furthest = dict(sorted(item for need in needs for item in need.items()))
        ids = [action.id for action in actions]

        async def read(tables: Tables[Any]) -> tuple[dict[str, Any], Positions]:
            await _until(tables, lambda positions: _reached(positions, furthest))
            try:
                return await tables.run(tables.load, ids)
            except TablesUnavailable:
                return {}, {}

        found = dict(zip(LAYERS, await asyncio.gather(*(read(self._tables[name]) for name in LAYERS)), strict=True))
        evidence = []
        for action, need in zip(actions, needs, strict=True):
            behind = [name for name, (_, positions) in found.items() if not _reached(positions, need)]
            layers: dict[str, Any] = {}
            for name, (documents, _) in found.items():
                layer = documents.get(action.id) or (None if name in behind else LAYERS[name]())
                if layer:
                    layer.behind = name in behind
                layers[name] = layer or Behind()
            evidence.append(Evidence(id=action.id, action=action, behind=behind, **layers))
        return evidence

    async def search(self, search: Search, viewer: Viewer | None) -> Page:
        """Unless it says that it is behind, it shows all that was acknowledged before it was asked."""
        ends = await self.ends()
        await _until(self._listing, lambda positions: _reached(positions, ends))

        def read() -> Page:
            with self._listing.transaction():
                page = self._listing.search(search, viewer)
                return page.model_copy(update={"behind": not _reached(self._listing.positions(), ends)})

        return await self._long(read, Page(items=[], next=None, behind=True))

    async def ends(self) -> Offsets:
        numbers = range(1, self._partitions)
        return dict(zip(numbers, await asyncio.gather(*map(self._log.end, numbers)), strict=True))

    async def fed_beyond(self, place: Offsets, seconds: float) -> Positions:
        """How far the feed goes, once that is beyond the place or the time is up."""

        def beyond(fed: Positions) -> bool:
            return any(at.offset > place[part] for part, at in fed.items())

        return dict.fromkeys(place, Position()) | await _until(self._listing, beyond, seconds, FEED_POLL_SECONDS)

    async def outcomes(
        self, after: Offsets, limits: Offsets, viewer: Viewer | None
    ) -> tuple[list[tuple[int, int, str]], Offsets]:
        return await self._long(lambda: self._listing.read(after, limits, *visible_to(viewer)), ([], dict(after)))

    async def _long(self, read: Callable[[], T], otherwise: T) -> T:
        """A read that leaves the event loop even if the tables are in a file."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._listing.thread, read)
        except TablesUnavailable:
            return otherwise


def _reached(positions: Positions, needed: dict[int, int]) -> bool:
    return all(positions.get(number, Position()).seen >= offset for number, offset in needed.items())


async def _until(
    tables: Tables[Any],
    condition: Callable[[Positions], bool],
    seconds: float = PATIENCE_SECONDS,
    poll: float = POLL_SECONDS,
) -> Positions:
    """The tables' positions, once they meet the condition or the time is up."""
    gives_up = asyncio.get_running_loop().time() + seconds
    while True:
        try:
            positions = await tables.run(tables.positions)
        except TablesUnavailable:
            positions = {}
        if condition(positions) or asyncio.get_running_loop().time() >= gives_up:
            return positions
        await asyncio.sleep(poll)
