"""Every outcome in the order of its partition. Each is filed under its place in the log, which no rebuild changes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from counterfoil_events.event import Event
from counterfoil_events.ledger_events import CommandRefused
from counterfoil_projections.outcomes import Standing
from counterfoil_projections.tables import POSITIONS, Position, Tables

RECORDS_PER_READ = 1000  # of one partition's log, which bounds a read even if the reader may see none of them
Offsets = dict[int, int]


class Entry(NamedTuple):
    part: int
    reached: int
    """The offset just after the record that caused it."""
    event: str
    principal: str | None = None
    proposer: str | None = None
    tool: str | None = None
    undoes: str | None = None


def audience(event: Event, standing: Standing | None) -> tuple[str | None, ...]:
    """The columns that say who may see it. A refusal is for its sender, if that is known for certain."""
    if type(event) is CommandRefused:
        return (event.source if event.verified else None,)
    assert standing
    action = standing.action
    return action.principal, action.proposer, action.proposal.tool, action.original.tool if action.original else None


class Feed(Tables[Standing]):
    beside = (
        "feed (part INTEGER, reached BIGINT, event TEXT, principal TEXT, proposer TEXT, tool TEXT, undoes TEXT, "
        "PRIMARY KEY (part, reached))",
    )
    kept = (POSITIONS, "published (part INTEGER PRIMARY KEY, reached BIGINT, seal TEXT)")

    def appending(self, entries: list[Entry]) -> tuple[str, list[Entry]]:
        """For `save`."""
        return f"INSERT INTO {self.name}_feed VALUES (?, ?, ?, ?, ?, ?, ?)", entries

    def read(
        self, after: Offsets, limits: Offsets, visible: str, parameters: Sequence[Any]
    ) -> tuple[list[tuple[int, int, str]], Offsets]:
        """Some of what follows `after`, and how far that brings the reader: never into a batch that is half read."""
        sql = (
            f"SELECT part, reached, event FROM {self.name}_feed "
            f"WHERE part = ? AND reached > ? AND reached <= ? AND {visible} ORDER BY reached"
        )
        rows, reached = [], dict(after)
        with self.transaction():
            for part, position in self.positions().items():
                if (end := min(position.offset, limits.get(part, 0), after[part] + RECORDS_PER_READ)) > after[part]:
                    rows += self.select(sql, [part, after[part], end, *parameters])
                    reached[part] = end
        return rows, reached

    def published(self) -> dict[int, Position]:
        """The furthest that the tables had come before they were cleared."""
        rows = self.select(f"SELECT part, reached, seal FROM {self.name}_published")
        return {part: Position(reached, seal) for part, reached, seal in rows}

    def forget_published(self, part: int) -> None:
        with self.transaction(writing=True):
            self._db.execute(f"DELETE FROM {self.name}_published WHERE part = ?", [part])

    def _empty(self) -> None:
        self._db.execute(
            f"INSERT INTO {self.name}_published SELECT part, reached, seal FROM {self.name}_positions "
            "WHERE reached > 0 ON CONFLICT (part) DO UPDATE SET reached = excluded.reached, seal = excluded.seal "
            f"WHERE excluded.reached > {self.name}_published.reached"
        )
        self._db.execute(f"DELETE FROM {self.name}_feed")
        super()._empty()
