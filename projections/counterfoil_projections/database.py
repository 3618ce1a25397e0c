"""What tables ask of a database, and SQLite's way of doing it."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from counterfoil_events.refusals import Refusal

# For a file that the log can make again. A crash may lose its last writes, but never parts rows from their position.
# Some builds of SQLite overwrite what they delete, so that emptying a file would write as much again.
REBUILDABLE = ("journal_mode=WAL", "synchronous=NORMAL", "wal_autocheckpoint=8000", "secure_delete=OFF")


class TablesUnavailable(Refusal):
    """After a write, its fate is unknown. The tables' position says what became of it."""

    def __init__(self, cause: str) -> None:
        super().__init__("layer_behind", "the layers' database cannot be used just now")
        self.cause = cause
        """For the operator's log, and not for callers."""


class Database(Protocol):
    """Any thread may use it. Statements mark their parameters with `?`."""

    @property
    def text(self) -> str:
        """The type of a column of text that sorts by its bytes."""

    @property
    def thread(self) -> Executor | None:
        """Where an event loop must send its work, if that can wait on another machine."""

    def open(self, prepare: Callable[[], None]) -> None:
        """`prepare` runs in a writing transaction before anything else does."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def transaction(self, *, writing: bool, long: bool = False) -> AbstractContextManager[None]:
        """Writers take turns, and a reader sees one moment. Only a long one has no deadline."""

    def close(self) -> None: ...


class SQLite:
    text, thread = "TEXT", None

    def __init__(self, path: Path | str) -> None:
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._db.executescript("".join(f"PRAGMA {setting};" for setting in REBUILDABLE))

    def open(self, prepare: Callable[[], None]) -> None:
        with self.transaction(writing=True):
            prepare()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._lock:
            self._db.executemany(sql, rows)

    @contextmanager
    def transaction(self, *, writing: bool, long: bool = False) -> Iterator[None]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield

    def close(self) -> None:
        with self._lock:
            self._db.close()
