"""Reads the projectors' tables. It waits a little for one that is behind, and then says that it is."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, cast

from counterfoil.ledger.answers import Answer
from counterfoil.log.port import Log
from counterfoil_events.identity import partition_of
from counterfoil_events.views import Page
from counterfoil_projections.evidence import Behind, Evidence
from counterfoil_projections.folding import LAYERS
from counterfoil_projections.listing import Listing, Search, Viewer
from counterfoil_projections.tables import Position, Tables

PATIENCE_SECONDS = 2.0
POLL_SECONDS = 0.005


class Layers:
    def __init__(self, tables: Mapping[str, Tables[Any]], log: Log, partitions: int) -> None:
        self._tables, self._log, self._partitions = tables, log, partitions
        self._listing = cast(Listing, tables["outcomes"])

    async def evidence(self, answers: list[Answer]) -> list[Evidence]:
        """Each answer says how far a projector must have read to know all that the action's owner knew."""
        actions = [answer.view for answer in answers]
        needs = [{partition_of(answer.view.id, self._partitions): answer.position} for answer in answers]
        furthest = dict(sorted(item for need in needs for item in need.items()))
        await _until(lambda: all(_reached(self._tables[name].positions(), furthest) for name in LAYERS))
        found = {name: self._tables[name].load([action.id for action in actions]) for name in LAYERS}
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
        numbers = range(1, self._partitions)
        ends = dict(zip(numbers, await asyncio.gather(*map(self._log.end, numbers)), strict=True))
        await _until(lambda: _reached(self._listing.positions(), ends))

        def read() -> Page:
            with self._listing.transaction():
                page = self._listing.search(search, viewer)
                return page.model_copy(update={"behind": not _reached(self._listing.positions(), ends)})

        return await asyncio.to_thread(read)


def _reached(positions: dict[int, Position], needed: dict[int, int]) -> bool:
    return all(positions.get(number, Position()).seen >= offset for number, offset in needed.items())


async def _until(condition: Callable[[], bool]) -> None:
    gives_up = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    while not condition() and asyncio.get_running_loop().time() < gives_up:
        await asyncio.sleep(POLL_SECONDS)
