"""The log in one SQLite file, with a full sync for each batch."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from counterfoil.errors import SetupError
from counterfoil.log.port import LogUnavailable, Record

VERSION = 1  # of the file's tables; the first record has the version of the events
CHUNK_BYTES = 2**20
SMALL_BYTES, QUICK_SECONDS = 8192, 0.001
END = "SELECT coalesce((SELECT offset + count FROM batches WHERE partition = ?1 ORDER BY offset DESC LIMIT 1), 0)"
CREATE = """
    PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;
    CREATE TABLE IF NOT EXISTS batches (
        partition INTEGER, offset INTEGER, count INTEGER, seal BLOB, records BLOB, UNIQUE (partition, offset)
    );
"""
SEAL = """
    CREATE TABLE IF NOT EXISTS moved (destination TEXT, bound INTEGER);
    CREATE TRIGGER IF NOT EXISTS sealed BEFORE INSERT ON batches BEGIN SELECT raise(ABORT, 'it was moved'); END;
"""


class EmbeddedLog:
    def __init__(self, path: Path, *, read_only: bool = False, moving: bool = False) -> None:
        address = path.resolve().as_uri() + "?mode=ro" * read_only
        try:
            self._writer = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            ((version,),) = self._writer.execute("PRAGMA user_version")
            if version > VERSION:
                raise SetupError(f"{path} has format {version}, and this version reads {VERSION}. Upgrade Counterfoil.")
            self._writer.executescript("SELECT 1 FROM batches LIMIT 1" if read_only else CREATE)
            if version < VERSION and not read_only:
                self._writer.execute(f"PRAGMA user_version = {VERSION}")
            sealed = self._writer.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved'").fetchall()
            destination, bound = self._writer.execute("SELECT * FROM moved").fetchall()[0] if sealed else (None, False)
            self._reader = sqlite3.connect(address, uri=True, isolation_level=None)
        except sqlite3.Error as error:
            raise SetupError(f"{path} cannot be opened as a log: {error}.") from None
        self.bound_to: str | None = destination if bound else None
        if sealed and read_only:
            logging.getLogger("counterfoil").warning("%s ends where it was moved to %s.", path, destination)
        elif sealed and not moving:
            raise SetupError(
                f"{path} is sealed, because it was moved to {destination}. "
                "Run `counterfoil move` again if that did not finish, and start the ledger with --kafka."
            )
        self._thread = ThreadPoolExecutor(1, "log")  # so that the loop runs on while the disk syncs
        self._writing, self._quick = threading.Lock(), False
        self.followers: list[asyncio.Event] = []
        """Each is set after every append."""

    async def append(self, partition: int, values: list[bytes], seal: bytes) -> int:
        """A small batch for a quick disk is written in place, because waking the thread would take as long."""
        try:
            if self._quick and not self._writing.locked() and sum(map(len, values)) < SMALL_BYTES:
                return self._insert(partition, values, seal)
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._insert, partition, values, seal)
        finally:
            for follower in self.followers:
                follower.set()

    def _insert(self, partition: int, values: list[bytes], seal: bytes) -> int:
        sql = f"INSERT INTO batches VALUES (?1, ({END}), ?2, ?3, ?4) RETURNING offset"
        row = (partition, len(values), seal, b"\n".join(values))
        with self._writing:
            began = time.monotonic()
            try:
                return int(self._writer.execute(sql, row).fetchall()[0][0])
            except sqlite3.Error as error:
                raise LogUnavailable(f"the log cannot be written: {error}") from error
            finally:
                self._quick = time.monotonic() - began < QUICK_SECONDS

    def seal(self, destination: str, *, bound: bool) -> None:
        """For good, and in the file itself, so that a copy is sealed too. Until it is bound, it may go elsewhere."""
        try:
            with self._writer:
                self._writer.executescript(f"BEGIN IMMEDIATE; {SEAL} DELETE FROM moved")
                self._writer.execute("INSERT INTO moved VALUES (?, ?)", (destination, bound))
            self._writer.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
        except sqlite3.Error as error:
            raise LogUnavailable(f"the log cannot be sealed: {error}") from error

    async def end(self, partition: int) -> int:
        try:
            return int(self._reader.execute(END, (partition,)).fetchall()[0][0])
        except sqlite3.Error as error:
            raise LogUnavailable(f"the log cannot be read: {error}") from error

    async def read(self, partition: int, start: int, end: int) -> AsyncGenerator[list[Record]]:
        while start < end and (records := self._chunk(partition, start, end)):
            yield records
            start = records[-1][0] + 1
            await asyncio.sleep(0)

    def _chunk(self, partition: int, start: int, end: int) -> list[Record]:
        sql = """
            SELECT offset, CAST(seal AS BLOB), CAST(records AS BLOB) FROM batches WHERE partition = ?1 AND offset < ?3
            AND offset >= (SELECT max(offset) FROM batches WHERE partition = ?1 AND offset <= ?2) ORDER BY offset
        """
        records: list[Record] = []
        size = 0
        try:
            rows = self._reader.execute(sql, (partition, start, end))
            for first, seal, joined in rows:
                *values, last = joined.split(b"\n")
                records += [(offset, value, None) for offset, value in enumerate(values, first)]
                records.append((first + len(values), last, seal))
                if (size := size + len(joined)) > CHUNK_BYTES:
                    break
            rows.close()
        except sqlite3.Error as error:
            raise LogUnavailable(f"the log cannot be read: {error}") from error
        return [record for record in records if start <= record[0] < end]

    async def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
