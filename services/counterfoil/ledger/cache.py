"""A partition's local copy of its log, indexed. It can be deleted at any time, and is then read again."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteAggregateRecorder, SQLiteConnection, SQLiteConnectionPool, SQLiteDatastore

from counterfoil.errors import SetupError
from counterfoil_projections.database import REBUILDABLE

VERSION = 1  # raise it with any change to the tables or the marks: a cache of another version is read again
PRAGMAS = ("locking_mode=EXCLUSIVE", *REBUILDABLE)  # only its owner opens it, so a look-up takes no lock


class Standing(NamedTuple):
    """What a partition's own events add up to."""

    revision: int = 0
    owner: str | None = None
    halted: bool = False


@dataclass(slots=True)
class Draft:
    """The events of some decisions, and all that they change."""

    values: list[bytes] = field(default_factory=list)
    size: int = 0
    by_action: dict[str, tuple[int, list[bytes]]] = field(default_factory=dict)
    """For each action, the version of its first event here, and its events."""
    marks: dict[str, str] = field(default_factory=dict)
    open: dict[str, bool] = field(default_factory=dict)
    standing: Standing = field(default_factory=Standing)


class _OneConnection(SQLiteConnectionPool):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db_name="", pool_size=1, max_overflow=0)
        self._db = db

    def _create_connection(self) -> SQLiteConnection:
        return SQLiteConnection(self._db, max_age=None)


class Cache(SQLiteAggregateRecorder):
    """A row has those of one action's events that came between two checkpoints."""

    def __init__(self, path: Path | str, ledger: str) -> None:
        try:
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            for setting in PRAGMAS:
                self._db.execute(f"PRAGMA {setting}")
            if self._db.execute("PRAGMA user_version").fetchall()[0][0] != VERSION:
                self._start_afresh()
        except sqlite3.Error as error:
            raise SetupError(f"{path} is damaged ({error}). It is only a cache: delete it, and start again.") from None
        datastore = SQLiteDatastore("", originator_id_type="text")
        datastore.pool = _OneConnection(self._db)
        super().__init__(datastore)
        self._ledger = ledger
        owner, self.end, self.seal, *standing = json.loads(self.marked("position") or json.dumps([ledger, 0, ""]))
        self.standing = Standing(*standing)
        if owner != ledger:
            raise SetupError(f"{path} is the cache of another ledger ({owner}). Delete it, or correct --data.")

    def _start_afresh(self) -> None:
        """It keeps only a loss that the log has yet to record."""
        lost = None
        with suppress(sqlite3.OperationalError):  # it has no such table
            lost = self.marked("lost")
        with self._db:
            self._db.execute("BEGIN")
            for (table,) in self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                self._db.execute(f'DROP TABLE "{table}"')
            for statement in *self.construct_create_table_statements(), f"PRAGMA user_version = {VERSION}":
                self._db.execute(statement)
            if lost:
                self._db.execute("INSERT INTO marks VALUES ('lost', ?)", (lost,))

    def construct_create_table_statements(self) -> list[str]:
        """Rows in the order of arrival, so that only a small index is written at random."""
        return [
            "CREATE TABLE IF NOT EXISTS stored_events (originator_id TEXT, originator_version INTEGER, topic TEXT, "
            "state BLOB, UNIQUE (originator_id, originator_version))",
            "CREATE TABLE IF NOT EXISTS marks (mark TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID",
            "CREATE TABLE IF NOT EXISTS open (id TEXT PRIMARY KEY) WITHOUT ROWID",
        ]

    def select_events(self, originator_id: UUID | str, **bounds: Any) -> Sequence[StoredEvent]:
        sql = "SELECT originator_version, state FROM stored_events WHERE originator_id = ? ORDER BY originator_version"
        return [
            StoredEvent(originator_id, version, "", value)
            for first, joined in self._db.execute(sql, (originator_id,)).fetchall()
            for version, value in enumerate(joined.split(b"\n"), first)
        ]

    def marked(self, mark: str) -> str | None:
        rows = self._db.execute("SELECT value FROM marks WHERE mark = ?", (mark,)).fetchall()
        return rows[0][0] if rows else None

    def marks_between(self, after: str, before: str, limit: int) -> dict[str, str]:
        sql = "SELECT mark, value FROM marks WHERE mark > ? AND mark < ? ORDER BY mark LIMIT ?"
        return dict(self._db.execute(sql, (after, before, limit)).fetchall())

    @property
    def reached(self) -> tuple[int, str]:
        """The furthest end and seal that it has heard of, which may be beyond what it has stored."""
        end, _, seal = (self.marked("reached") or "0 ").partition(" ")
        return max((int(end), seal), (self.end, self.seal))

    def reach(self, end: int, seal: str) -> None:
        with suppress(sqlite3.OperationalError):  # on a full disk, the next checkpoint says so
            self._db.execute("REPLACE INTO marks VALUES ('reached', ?)", (f"{end} {seal}",))

    def open_ids(self) -> list[str]:
        return [row[0] for row in self._db.execute("SELECT id FROM open")]

    def store(self, draft: Draft, end: int, seal: str) -> None:
        position = json.dumps([self._ledger, end, seal, *draft.standing])
        rows = [
            StoredEvent(action, first, "", b"\n".join(values)) for action, (first, values) in draft.by_action.items()
        ]
        opened = [(action,) for action, still in draft.open.items() if still]
        closed = [(action,) for action, still in draft.open.items() if not still and draft.by_action[action][0] > 1]
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_events(cursor, rows)
            cursor.executemany("REPLACE INTO marks VALUES (?, ?)", [*draft.marks.items(), ("position", position)])
            cursor.executemany("REPLACE INTO open VALUES (?)", opened)
            cursor.executemany("DELETE FROM open WHERE id = ?", closed)
        self.end, self.seal, self.standing = end, seal, draft.standing

    def clear(self, *, lost: str) -> None:
        """Keeps only the reason, until the log itself has recorded it."""
        with self.datastore.transaction(commit=True) as cursor:
            for table in ("stored_events", "marks", "open"):
                cursor.execute(f"DELETE FROM {table}")
            cursor.execute("INSERT INTO marks VALUES ('lost', ?)", (lost,))
        self.end, self.seal, self.standing = 0, "", Standing()

    def close(self) -> None:
        self.datastore.close()
        self._db.close()  # the pool closes it only if it has lent it
