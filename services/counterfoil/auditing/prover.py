"""Signs checkpoints and makes proofs, from the notary's tables and the log."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from functools import cache
from typing import TypeVar

from counterfoil.auditing import exports
from counterfoil.ledger.keeper import Keeper
from counterfoil.log import seals
from counterfoil.log.notes import Checkpoint, base64
from counterfoil_events.identity import partition_of
from counterfoil_events.refusals import Refusal
from counterfoil_projections import merkle
from counterfoil_projections.notary import NotaryTables, Tree, action_of
from counterfoil_projections.tables import Position

T = TypeVar("T")
Place = tuple[int, bytes]  # a leaf's offset in the log, and its hash
PATIENCE_SECONDS, POLL_SECONDS = 5.0, 0.02
PAGE_EVENTS, PAGE_BYTES = 4096, 4 * 2**20
NEAR_RECORDS = 2000  # reading through so many is cheaper than starting to read anew
MISMATCH = "the notary's tables do not match the log; `counterfoil rebuild notary` makes them again"


class Prover:
    def __init__(self, tables: NotaryTables, keeper: Keeper) -> None:
        self._tables, self._keeper, self._log, self._ledger = tables, keeper, keeper.log, keeper.ledger
        self._signer = keeper.keys.checkpoints

    async def checkpoints(self, since: Sequence[int]) -> exports.Checkpoints:
        """They cover all that was acknowledged before they were asked for."""
        numbers, time = range(self._ledger.partitions), self._now()
        if since and len(since) != len(numbers):
            raise Refusal("invalid", f"since: give a size for each of the {len(numbers)} partitions, not {len(since)}")

        def look(tree: Tree, number: int) -> tuple[Checkpoint, list[str]]:
            provable = since and 0 < since[number] <= tree.size
            proof = merkle.consistency(tree.span, since[number], tree.size) if provable else []
            return self._checkpoint(tree, number), [*map(base64, proof)]

        found = await asyncio.gather(*(self._current(number, look) for number in numbers))
        checkpoints = [checkpoint for checkpoint, _ in found]
        return exports.Checkpoints(
            checkpoints=[self._signer.sign(each.text) for each in checkpoints],
            statement=self._signer.sign(exports.log_statement(checkpoints, time)),
            proofs=[proof for _, proof in found] if since else [],
        )

    async def action(self, action: str) -> exports.ActionExport:
        partition, time = partition_of(action, self._ledger.partitions), self._now()

        def look(tree: Tree, number: int) -> tuple[Checkpoint, dict[int, list[bytes]], list[Place]]:
            span = cache(tree.span)
            proofs = {index: merkle.inclusion(span, index, tree.size) for index in tree.tagged(action)}
            return self._checkpoint(tree, number), proofs, [_place(tree, index) for index in proofs]

        checkpoint, proofs, places = await self._current(partition, look)
        read = zip(proofs, await self._read(partition, places), strict=True)
        values = {index: value for index, value in read if action_of(value) == action}
        if not values:
            raise Refusal("layer_behind", MISMATCH)
        return exports.ActionExport(
            format="counterfoil-action/1",
            action=action,
            layers=exports.layers_of(list(values.values())),
            events=[
                exports.Proven(leaf=index, record=value.decode(), proof=[*map(base64, proofs[index])])
                for index, value in values.items()
            ],
            checkpoint=self._signer.sign(checkpoint.text),
            statement=self._signer.sign(exports.action_statement(action, list(values), checkpoint, time)),
        )

    async def page(self, partition: int, start: int, end: int) -> exports.LogPage:
        """The first of the leaves from `start` up to `end`."""
        if partition >= self._ledger.partitions:
            raise Refusal("not_found", f"the last partition is {self._ledger.partitions - 1}")

        def look(tree: Tree, _: int) -> list[Place]:
            return [_place(tree, index) for index in range(start, min(end, start + PAGE_EVENTS, tree.size))]

        values = await self._read(partition, await self._current(partition, look), PAGE_BYTES)
        return exports.LogPage(records=[value.decode() for value in values])

    async def _current(self, partition: int, look: Callable[[Tree, int], T]) -> T:
        """Looks at the tree once it has reached the log's present end, unless it came from records that are gone."""
        end = await self._log.end(partition)

        def attempt() -> tuple[Position, T] | None:
            with self._tables.transaction():
                at = self._tables.positions().get(partition, Position())
                if at.seen < end or self._tables.ledger() not in (None, self._ledger.ledger):
                    return None
                return at, look(Tree(self._tables, partition), partition)

        gives_up = asyncio.get_running_loop().time() + PATIENCE_SECONDS
        while (found := await asyncio.to_thread(attempt)) is None:
            if asyncio.get_running_loop().time() > gives_up:
                raise Refusal("layer_behind", "the notary has not caught up with the log")
            await asyncio.sleep(POLL_SECONDS)
        at, seen = found
        if not await seals.still_holds(self._log, partition, at.offset, at.seal):
            raise Refusal("layer_behind", MISMATCH)
        return seen

    async def _read(self, partition: int, places: list[Place], enough_bytes: float = float("inf")) -> list[bytes]:
        runs: list[list[int]] = []
        for offset, _ in places:
            if not runs or offset - runs[-1][-1] > NEAR_RECORDS:
                runs.append([])
            runs[-1].append(offset)
        values: list[bytes] = []
        hashes, size = dict(places), 0
        for run in runs:
            async with aclosing(self._log.read(partition, run[0], run[-1] + 1)) as chunks:
                async for records in chunks:
                    for offset, value, _ in records:
                        if offset in hashes:
                            if (offset, merkle.leaf(value)) != places[len(values)]:
                                raise Refusal("layer_behind", MISMATCH)
                            values.append(value)
                            if (size := size + len(value)) > enough_bytes:
                                return values
        if len(values) < len(places):
            raise Refusal("layer_behind", MISMATCH)
        return values

    def _checkpoint(self, tree: Tree, partition: int) -> Checkpoint:
        return Checkpoint(self._signer.verifier.name, partition, tree.size, tree.span(0, tree.size))

    def _now(self) -> str:
        return self._keeper.clock.now().isoformat(timespec="seconds")


def _place(tree: Tree, index: int) -> Place:
    return tree.offset(index), tree.span(index, index + 1)
