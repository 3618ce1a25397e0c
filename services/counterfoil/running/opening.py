"""Opens a ledger's log, and checks that the log, the data folder and the secret belong together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from counterfoil.clock import Clock
from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.keys import Keys
from counterfoil.ledger.keeper import Keeper, create_ledger
from counterfoil.log import seals, topics
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import Cluster, KafkaLog
from counterfoil_events.identity import AUTHORITY
from counterfoil_events.ledger_events import LedgerCreated
from counterfoil_projections.folding import open_tables
from counterfoil_projections.notary import NotaryTables
from counterfoil_projections.tables import Store

logger = logging.getLogger("counterfoil")
WAIT_SECONDS = 0.25


@dataclass
class Opened:
    folder: Folder
    cluster: Cluster | None
    log: EmbeddedLog | KafkaLog
    ledger: LedgerCreated
    outcome_partitions: int
    closing: ExitStack = field(default_factory=ExitStack)

    def tables(self, projector: str) -> Any:
        store: Store = self.folder.tables(projector)
        if self.folder.database:
            from counterfoil_projections.postgres import Postgres

            store = Postgres(self.folder.database, self.ledger.ledger, projector)
        tables = NotaryTables(store) if projector == "notary" else open_tables(projector, store)
        self.closing.callback(tables.close)
        return tables

    async def keeper(self) -> Keeper:
        keys = Keys(self.folder.secret(create=False), self.ledger.ledger)
        if keys.public != self.ledger.public_key:
            raise SetupError(f"The secret is not this log's. Check COUNTERFOIL_SECRET and {self.folder.path}/secret.")
        keeper = Keeper(self.log, self.ledger, keys, Clock())
        await keeper.catch_up()
        return keeper


@asynccontextmanager
async def opened(
    folder: Folder, cluster: Cluster | None, *, create_with: int | None = None, wait: bool = False
) -> AsyncIterator[Opened]:
    """On an empty log it makes a ledger with `create_with` partitions, or waits for one, or refuses."""
    name = cluster.topic("events") if cluster else "embedded"
    folder.must_use(name)
    create_with = None if folder.ledger else create_with
    file = folder.path / "log.db"
    if not (cluster or create_with or file.exists()):
        raise _empty(folder, name)
    log = KafkaLog(cluster) if cluster else EmbeddedLog(file)
    try:
        told = False
        while True:
            counts = await topics.prepare(cluster, create_with=create_with) if cluster else {}
            ledger = None if counts is None else await seals.first_record(log)
            if counts is not None and not ledger and create_with:
                partitions = counts.get("events", create_with + 1)
                # In this order, because another ledger may be starting too, and it writes its first record first.
                if any([await log.end(n) for n in range(1, partitions)]) and not await log.end(AUTHORITY):
                    raise SetupError(f"This log ({name}) has records but no first one. Finish `counterfoil move`.")
                ledger = await create_ledger(log, folder.secret(create=True), partitions, Clock())
            if ledger and counts is not None:
                break
            if folder.ledger or not wait:
                raise _empty(folder, name)
            if not told:
                logger.info("waiting for a ledger to start on %s", name)
            told = await asyncio.sleep(WAIT_SECONDS, True)
        for topic, expected in ("events", ledger.partitions), ("commands", ledger.partitions - 1):
            if cluster and counts[topic] != expected:
                raise SetupError(
                    f"{cluster.topic(topic)} has {counts[topic]} partitions, and this ledger needs {expected}."
                )
        if folder.ledger not in (None, ledger.ledger):
            raise SetupError(f"{folder.path} belongs to ledger {folder.ledger}, and this log to {ledger.ledger}.")
        result = Opened(folder, cluster, log, ledger, counts.get("outcomes", 0))
        if create_with:
            await result.keeper()  # a folder with the wrong secret must not come to remember this log
            folder.remember(ledger.ledger, name)
        with result.closing:
            yield result
    finally:
        await log.close()


def _empty(folder: Folder, log: str) -> SetupError:
    if folder.ledger:
        return SetupError(
            f"{folder.path} belongs to ledger {folder.ledger}, but its log ({log}) is empty or gone. Starting afresh "
            "could repeat every effect: restore the log, correct --kafka, or choose another --data."
        )
    return SetupError(f"There is no ledger on this log ({log}). Check --data, --kafka and --prefix.")
