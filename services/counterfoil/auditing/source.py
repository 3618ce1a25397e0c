"""Opens a log for reading only."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from counterfoil.errors import SetupError
from counterfoil.log import seals, topics
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import Cluster, KafkaLog
from counterfoil.log.port import Log
from counterfoil_events.ledger_events import LedgerCreated


@asynccontextmanager
async def reading(source: Cluster | Path) -> AsyncIterator[tuple[Log, LedgerCreated]]:
    """A path is a data folder, or a copy of its log.db."""
    log: KafkaLog | EmbeddedLog
    if isinstance(source, Cluster):
        if not await topics.exists(source):
            raise SetupError(f"Kafka at {source.servers} has no topic {source.topic('events')}. Check --prefix.")
        log = KafkaLog(source)
    else:
        file = source / "log.db" if source.is_dir() else source
        if not file.is_file():
            fix = "Add --kafka local" if (source / "kafka").is_dir() else "Check --data, or give --kafka"
            raise SetupError(f"There is no log at {file}. {fix}.")
        log = EmbeddedLog(file, read_only=True)
    try:
        if (ledger := await seals.first_record(log)) is None:
            raise SetupError("The log is empty.")
        yield log, ledger
    finally:
        await log.close()
