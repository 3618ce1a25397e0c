"""One projector's tables on PostgreSQL, in their ledger's own schema. It connects when needed, and after any error."""

import re
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from math import inf
from time import monotonic
from typing import Any
from zlib import crc32

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import Identifier

from counterfoil_projections.database import TablesUnavailable

READ_SECONDS, WRITE_SECONDS = 5, 30
REST_SECONDS = 0.5  # after a failure, so that those who queued behind it fail at once
DEFAULTS = {
    "application_name": "counterfoil",
    "connect_timeout": 3,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
}


def settings_of(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot parse, and takes part of a password with @ or / in it for a name that it may show."""
    with suppress(psycopg.Error, UnicodeError):
        if re.fullmatch(r"postgres(ql)?://([^@/]*@)?[^@]*", url):
            settings = conninfo_to_dict(url)
            if re.fullmatch(r"[0-9,]*", str(settings.get("port", ""))):
                return DEFAULTS | settings | {"client_encoding": "UTF8"}
    raise ValueError("write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, and percent-encode any @ / or % in a part")


class _Connection(psycopg.Connection[Any]):
    """A frozen server keeps its sockets open and enforces no timeout, so only its client can give up."""

    gives_up: Callable[[float], bool]

    def wait(self, gen: Any, *more: Any, **options: Any) -> Any:
        def watched() -> Generator[Any, Any, Any]:
            began, ready = monotonic(), None
            while not self.gives_up(monotonic() - began):
                try:
                    ready = yield gen.send(ready)  # psycopg comes back ten times a second, ready or not
                except StopIteration as done:
                    return done.value
            self.close()
            raise psycopg.OperationalError("it did not answer in time")

        return super().wait(watched(), *more, **options)


class Postgres:
    text = 'TEXT COLLATE "C"'

    def __init__(self, url: str, ledger: str, projector: str) -> None:
        self._settings, self._schema = settings_of(url), f"counterfoil_{ledger}"
        self._turn = crc32(f"{ledger} {projector}".encode())
        self.thread = ThreadPoolExecutor(1, projector)
        self._lock = threading.RLock()
        self._connection: _Connection | None = None
        self._closed = False
        self._patience: float = READ_SECONDS
        self._failure, self._rests_until = "", 0.0

    def open(self, prepare: Callable[[], None]) -> None:
        self._prepare = prepare

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._connected() as connection:
            cursor = connection.execute(sql.replace("?", "%s"), _storable(parameters))
            return cursor.fetchall() if cursor.description else []

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._connected() as connection:
            if rows:
                connection.cursor().executemany(sql.replace("?", "%s"), map(_storable, rows))

    @contextmanager
    def transaction(self, *, writing: bool, long: bool = False) -> Iterator[None]:
        with self._connected() as connection:
            self._patience = inf if long else WRITE_SECONDS if writing else READ_SECONDS
            try:
                connection.execute(self._begin if writing else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
                connection.commit()
            finally:
                self._patience = READ_SECONDS
                if not connection.closed:
                    connection.rollback()

    @property
    def _begin(self) -> str:
        """Each statement after the lock sees what the writer before it committed."""
        return f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({self._turn})"

    def close(self) -> None:
        self._closed = True
        self.thread.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._disconnect()

    @contextmanager
    def _connected(self) -> Iterator[_Connection]:
        with self._lock:
            if self._closed or monotonic() < self._rests_until:
                raise TablesUnavailable(self._failure)
            try:
                yield self._connection or self._connect()
            except psycopg.Error as error:
                self._disconnect()
                self._failure = f"PostgreSQL: {error}".partition("\n")[0]
                self._rests_until = monotonic() + REST_SECONDS
                raise TablesUnavailable(self._failure) from None

    def _connect(self) -> _Connection:
        self._connection = connection = _Connection.connect(autocommit=True, **self._settings)
        connection.gives_up = lambda waited: self._closed or waited > self._patience
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise psycopg.DataError(f"the database's encoding is {encoding}, and it must be UTF8")
        schema = Identifier(self._schema).as_string(connection)
        # The timeout ends the turn of a writer that froze. As on SQLite, a crash may lose the last writes whole.
        connection.execute(
            f"SET search_path = {schema}; SET idle_in_transaction_session_timeout = '30s'; SET synchronous_commit = off"
        )
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(0, hashtext(%s))", [schema])
            if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [self._schema]).rowcount:
                connection.execute(f"CREATE SCHEMA {schema}")
        connection.execute(self._begin)
        self._prepare()
        connection.commit()
        return connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _storable(values: Sequence[Any]) -> list[Any]:
    """Text here cannot hold a NUL. Documents are JSON, which escapes it, and the other columns are only compared."""
    return [each.replace("\1", "\1\1").replace("\0", "\1\2") if isinstance(each, str) else each for each in values]
