"""The notary's tables: one Merkle tree for each partition, whose leaves are the events that count.

Each row is a tile of up to 256 entries. Level 0 holds the leaves' hashes, and each level above holds the roots of the
full tiles below it. So a batch writes about three rows for a partition, however many actions it touches. An index
in the same tiles names each leaf's action, and each full block of it is filed by action, to be found without a scan.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from zlib import crc32

from counterfoil_events.event import HEAD
from counterfoil_projections import merkle
from counterfoil_projections.tables import Overtaken, Position, Store, Tables

HEIGHT = 8
WIDTH = 1 << HEIGHT
# Kept as if they were levels: the index tiles that name each action, each leaf's offset and action, and the size.
FILES, INDEX, SIZE = 97, 98, 99
SUBJECT = b'"subject":"'
TAG = slice(4, 12)  # of an action's id; whoever reads the events drops those of another action with the same tag
Leaves = Iterable[tuple[int, bytes]]  # offset and value


def action_of(value: bytes) -> str:
    """The action that a signed record is about, or nothing."""
    if value.startswith(b"command.", len(HEAD)):
        return str(json.loads(value)["data"].get("action", ""))
    start = value.index(SUBJECT) + len(SUBJECT)
    return value[start : value.index(b'"', start)].decode() if value.startswith(b"act_", start) else ""


class NotaryTables(Tables[Any]):
    def __init__(self, store: Store) -> None:
        super().__init__(store, "notary", list[str])

    def grow(
        self, ledger: str, leaves: Mapping[int, Leaves], was: dict[int, Position], now: dict[int, Position]
    ) -> None:
        changed: dict[str, list[str]] = {}
        with self.transaction():
            if self.positions() != was:
                raise Overtaken
            for partition, some in leaves.items():
                changed |= Tree(self, partition).extend(list(some))
        self.save(ledger, changed, was, now)


class Tree:
    """One partition's tree. Make it and use it inside one transaction."""

    def __init__(self, tables: NotaryTables, partition: int) -> None:
        self._tables, self._partition = tables, partition
        self._tiles: dict[str, list[str]] = {}
        self.size = int(next(iter(self._tile(SIZE, 0)), 0))

    def extend(self, leaves: list[tuple[int, bytes]]) -> dict[str, list[str]]:
        """Returns the tiles to save."""
        self._append(INDEX, self.size, [f"{offset}:{action_of(value)[TAG]}" for offset, value in leaves])
        level, start, hashes = 0, self.size, [merkle.leaf(value).hex() for _, value in leaves]
        while hashes:
            filled = self._append(level, start, hashes)
            level, start, hashes = level + 1, start // WIDTH, [_root(tile).hex() for tile in filled]
        for block in range(self.size // WIDTH**2, (self.size + len(leaves)) // WIDTH**2):
            self._file(block)
        self.size += len(leaves)
        return self._tiles | {self._id(SIZE, 0): [str(self.size)]}

    def span(self, start: int, end: int) -> bytes:
        """The root of the subtree over these leaves."""
        count = end - start
        if count == 0:
            return merkle.EMPTY
        if count & (count - 1):
            middle = merkle.split(start, end)
            return merkle.node(self.span(start, middle), self.span(middle, end))
        level, height = divmod(count.bit_length() - 1, HEIGHT)
        number, first = divmod(start >> level * HEIGHT, WIDTH)
        return _root(self._tile(level, number)[first : first + (1 << height)])

    def offset(self, index: int) -> int:
        """Void records have offsets too, so a leaf's offset can be beyond its index."""
        return int(self._tile(INDEX, index // WIDTH)[index % WIDTH].partition(":")[0])

    def tagged(self, action: str) -> list[int]:
        """The indexes of the action's leaves, and rarely of another's."""
        tag, blocks = action[TAG], self.size // WIDTH**2
        filed = (entry for block in range(blocks) for entry in self._tile(FILES, _drawer(block, tag)))
        unfiled = self._tables.select(
            "SELECT id FROM notary WHERE id >= ? AND id < ? AND doc LIKE ? ORDER BY id",
            [self._id(INDEX, blocks * WIDTH), self._id(SIZE, 0), f"%:{tag}%"],
        )
        tiles = [int(entry.partition(":")[0]) for entry in filed if entry.endswith(tag)]
        tiles += [int(name[5:]) for (name,) in unfiled]
        entries = (each for number in tiles for each in enumerate(self._tile(INDEX, number), number * WIDTH))
        return [index for index, entry in entries if entry.endswith(f":{tag}")]

    def _file(self, block: int) -> None:
        for number in range(block * WIDTH, (block + 1) * WIDTH):
            for tag in sorted({entry.partition(":")[2] for entry in self._tile(INDEX, number)} - {""}):
                self._tiles.setdefault(self._id(FILES, _drawer(block, tag)), []).append(f"{number}:{tag}")

    def _append(self, level: int, start: int, entries: list[str]) -> list[list[str]]:
        """Returns the tiles that this filled."""
        number, used = divmod(start, WIDTH)
        entries = (self._tile(level, number) if used else []) + entries
        tiles = [entries[first : first + WIDTH] for first in range(0, len(entries), WIDTH)]
        self._tiles |= {self._id(level, each): tile for each, tile in enumerate(tiles, number)}
        return [tile for tile in tiles if len(tile) == WIDTH]

    def _tile(self, level: int, number: int) -> list[str]:
        if (name := self._id(level, number)) not in self._tiles:
            rows = self._tables.select("SELECT doc FROM notary WHERE id = ?", [name])
            self._tiles[name] = self._tables.parse(rows[0][0]) if rows else []
        return self._tiles[name]

    def _id(self, level: int, number: int) -> str:
        """Digits only, which sort alike under every collation."""
        return f"{self._partition:03}{level:02}{number:012}"


def _drawer(block: int, tag: str) -> int:
    return block * WIDTH + crc32(tag.encode()) % WIDTH


def _root(hashes: list[str]) -> bytes:
    return merkle.root([bytes.fromhex(each) for each in hashes])
