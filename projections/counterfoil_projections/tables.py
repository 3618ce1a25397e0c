"""A projector's tables: one document for each action, and its position in each partition, changed together.

The SQL is what SQLite and PostgreSQL have in common.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from counterfoil_events.event import Event
from counterfoil_projections.database import Database, SQLite, TablesUnavailable

VERSION = 2
"""Raise it with any change to a document, a column or a fold. Tables of another version are built again."""
POSITIONS = "positions (part INTEGER PRIMARY KEY, reached BIGINT, seal TEXT, seen BIGINT, ledger TEXT)"
IDS_PER_QUERY = 500
_codec: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Fold(Protocol):
    @property
    def reads(self) -> tuple[type[Event], ...]: ...

    def evolve(self, event: Event) -> None: ...


F = TypeVar("F", bound=Fold)
T = TypeVar("T")
Store = Database | Path | str  # a path is a SQLite file


class Position(NamedTuple):
    offset: int = 0
    """Where the latest batch that counts ends."""
    seal: str = ""
    """That batch's seal, which shows whether the log still holds it."""
    seen: int = 0
    """How far the projector has read, void records included."""


class Overtaken(Exception):
    """A rebuild, or another copy of the projector, moved the position."""


class Tables(Generic[F]):
    columns: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    beside: tuple[str, ...] = ()
    """More tables: the end of each one's name, and its columns."""
    kept: tuple[str, ...] = (POSITIONS,)
    """Likewise, but these have the same columns in every version."""

    def __init__(self, store: Store, name: str, fold: type[F]) -> None:
        self.name, self.fold, self._codec = name, fold, _codec(fold)
        self._db: Database = SQLite(store) if isinstance(store, Path | str) else store
        self.thread = self._db.thread
        names = ("doc", *self.columns)
        self._upsert = (
            f"INSERT INTO {name} VALUES (?{', ?' * len(names)}) "
            f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in names)}"
        )
        self._db.open(self._prepare)

    def _prepare(self) -> None:
        name, execute = self.name, self._db.execute
        execute(f"CREATE TABLE IF NOT EXISTS {name}_version (version INTEGER)")
        if self._is_our_version():
            return
        columns = ", ".join(f"{column} TEXT" for column in ("doc", *self.columns))
        for table in f"{name} (id TEXT PRIMARY KEY, {columns})", *(f"{name}_{table}" for table in self.beside):
            execute(f"DROP TABLE IF EXISTS {table.split()[0]}")
            execute(f"CREATE TABLE {table}".replace("TEXT", self._db.text))
        for table in self.kept:
            execute(f"CREATE TABLE IF NOT EXISTS {name}_{table}")
        for number, index in enumerate(self.indexes):
            execute(f"CREATE INDEX {name}_{number} ON {name} {index}")
        self._empty()
        execute(f"DELETE FROM {name}_version")
        execute(f"INSERT INTO {name}_version VALUES (?)", [VERSION])

    def _is_our_version(self) -> bool:
        return self.select(f"SELECT version FROM {self.name}_version") == [(VERSION,)]

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """How an event loop uses the tables, so that it never waits on another machine."""
        if self.thread is None:
            return work(*arguments)
        return await asyncio.get_running_loop().run_in_executor(self.thread, work, *arguments)

    def values(self, document: F) -> tuple[str | None, ...]:
        """One for each of `columns`."""
        return ()

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._db.execute(sql, parameters)

    def ledger(self) -> str | None:
        return next((ledger for (ledger,) in self.select(f"SELECT ledger FROM {self.name}_positions")), None)

    def positions(self) -> dict[int, Position]:
        rows = self.select(f"SELECT part, reached, seal, seen FROM {self.name}_positions")
        return {partition: Position(*position) for partition, *position in rows}

    def load(self, ids: Collection[str]) -> tuple[dict[str, F], dict[int, Position]]:
        """The documents, and the positions at which they stand."""
        wanted, rows = list(ids), []
        with self.transaction():
            for start in range(0, len(wanted), IDS_PER_QUERY):
                some = wanted[start : start + IDS_PER_QUERY]
                rows += self.select(f"SELECT id, doc FROM {self.name} WHERE id IN ({marks(some)})", some)
            return {action: self.parse(text) for action, text in rows}, self.positions()

    def parse(self, text: str) -> F:
        document: F = self._codec.validate_json(text)
        return document

    def dump(self, document: F) -> str:
        return self._codec.serializer.to_json(document).decode()

    def save(
        self,
        ledger: str,
        documents: dict[str, F],
        was: dict[int, Position],
        now: dict[int, Position],
        *more: tuple[str, Sequence[Sequence[Any]]],
    ) -> None:
        """Each of `more` is a statement and its rows, for the same transaction."""
        rows = [(action, self.dump(doc), *self.values(doc)) for action, doc in documents.items()]
        with self.transaction(writing=True):
            if not self._is_our_version():
                raise TablesUnavailable("another version of Counterfoil has taken them over")
            if self.positions() != was:
                raise Overtaken
            for statement, some in (self._upsert, rows), *more:
                self._db.executemany(statement, some)
            self._db.executemany(
                f"INSERT INTO {self.name}_positions VALUES (?, ?, ?, ?, ?) ON CONFLICT (part) "
                "DO UPDATE SET reached = excluded.reached, seal = excluded.seal, seen = excluded.seen",
                [
                    (partition, *position, ledger)
                    for partition, position in now.items()
                    if position != was.get(partition)
                ],
            )

    def clear(self) -> None:
        with self._db.transaction(writing=True, long=True):
            self._empty()

    def _empty(self) -> None:
        self._db.execute(f"DELETE FROM {self.name}")
        self._db.execute(f"DELETE FROM {self.name}_positions")

    def close(self) -> None:
        self._db.close()

    def transaction(self, *, writing: bool = False) -> AbstractContextManager[None]:
        return self._db.transaction(writing=writing)


def marks(values: Collection[Any]) -> str:
    return ", ".join("?" * len(values)) or "NULL"
