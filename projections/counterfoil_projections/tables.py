"""A projector's tables: one document for each action, and its position in each partition, changed together.

The SQL is what SQLite and PostgreSQL have in common.
"""

import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from counterfoil_events.event import Event

IDS_PER_QUERY = 500
_codec: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Fold(Protocol):
    @property
    def reads(self) -> tuple[type[Event], ...]: ...

    def evolve(self, event: Event) -> None: ...


F = TypeVar("F", bound=Fold)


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

    def __init__(self, path: Path | str, name: str, fold: type[F]) -> None:
        self.name, self.fold, self._codec = name, fold, _codec(fold)
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        # A crash may lose the last writes, but never parts the rows from their position; the log has the rest.
        self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=8000")
        names = ("doc", *self.columns)
        self._upsert = (
            f"INSERT INTO {name} VALUES (?{', ?' * len(names)}) "
            f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in names)}"
        )
        for statement in (
            f"CREATE TABLE IF NOT EXISTS {name} (id TEXT PRIMARY KEY, {', '.join(f'{c} TEXT' for c in names)})",
            f"CREATE TABLE IF NOT EXISTS {name}_positions "
            "(part INTEGER PRIMARY KEY, reached BIGINT, seal TEXT, seen BIGINT, ledger TEXT)",
            *(f"CREATE INDEX IF NOT EXISTS {name}_{n} ON {name} {index}" for n, index in enumerate(self.indexes)),
            *(f"CREATE TABLE IF NOT EXISTS {name}_{table}" for table in self.beside),
        ):
            self._db.execute(statement)

    def values(self, document: F) -> tuple[str | None, ...]:
        """One for each of `columns`."""
        return ()

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()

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
        with self.transaction(writing=True):
            self._empty()

    def _empty(self) -> None:
        self._db.execute(f"DELETE FROM {self.name}")
        self._db.execute(f"DELETE FROM {self.name}_positions")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[None]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield


def marks(values: Collection[Any]) -> str:
    return ", ".join("?" * len(values)) or "NULL"
