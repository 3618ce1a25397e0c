"""Copies a stopped embedded log to Kafka, record for record, so that every seal and checkpoint still holds.

The two can never both run. The source is sealed before anything is copied, and the authority goes last: Kafka holds
no ledger until then, and just before then the source is bound to that Kafka for good.
"""

from contextlib import AsyncExitStack, aclosing

from aiokafka import AIOKafkaProducer

from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.log import seals, topics
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import MAX_RECORD_BYTES, Cluster, Connection, KafkaLog, Message, Producer
from counterfoil.log.port import Log, LogUnavailable
from counterfoil_events.identity import AUTHORITY

SEND_BYTES = 2 * 2**20
RECORD_OVERHEAD_BYTES = 200  # its framing, and a seal


class ExactProducer(Producer):
    """Here a retry must not land twice, because that would shift all that follows."""

    def __init__(self, cluster: Cluster) -> None:
        options = {"acks": "all", "enable_idempotence": True, "max_request_size": MAX_RECORD_BYTES}
        Connection.__init__(self, AIOKafkaProducer, **options, **cluster.options)


async def move(folder: Folder, cluster: Cluster) -> int:
    """Returns the number of records in the log. The caller holds the folder's lock."""
    topic = cluster.topic("events")
    destination = f"{topic} at {cluster.servers}"
    async with AsyncExitStack() as stack:
        source, target = EmbeddedLog(folder.path / "log.db", moving=True), KafkaLog(cluster)
        target.producer = ExactProducer(cluster)
        for log in source, target:
            stack.push_async_callback(log.close)
        ledger = await seals.first_record(source)
        if ledger is None or folder.ledger not in (None, ledger.ledger):
            raise SetupError(f"{folder.path}/log.db is empty, or is not the log of this folder's ledger.")
        if (bound := source.bound_to) not in (None, destination):
            raise SetupError(f"This log was moved to {bound}. A second copy could repeat every effect.")
        counts = await topics.prepare(cluster, create_with=None if bound else ledger.partitions - 1)
        lost = f"This log was moved to {bound}, which has lost it. Restore that: this copy lacks all that came later."
        if counts is None:
            raise SetupError(lost)
        if (counts["events"], counts["commands"]) != (ledger.partitions, ledger.partitions - 1):
            raise SetupError(f"The topics of {destination} do not have this log's partitions. Choose another --prefix.")

        numbers = range(ledger.partitions)
        ends, starts = [await source.end(n) for n in numbers], [await target.end(n) for n in numbers]
        if bound and any(starts[number] < ends[number] for number in numbers if number != AUTHORITY):
            raise SetupError(lost)
        for number, start, end in zip(numbers, starts, ends, strict=True):
            if (start > end and not bound) or not await _alike(source, target, number, min(start, end)):
                raise SetupError(f"{destination} holds records that are not this log's. Choose another --prefix.")

        source.seal(destination, bound=bool(bound))
        try:
            for number in reversed(numbers):
                if number == AUTHORITY:
                    source.seal(destination, bound=True)
                await _copy(source, target, number, starts[number], ends[number])
        except LogUnavailable as error:
            raise SetupError(f"The move is not finished: {error}. Run it again.") from None
        folder.remember(ledger.ledger, topic)
        return sum(ends)


async def _alike(source: Log, target: Log, partition: int, end: int) -> bool:
    compared = 0
    if end:
        async with aclosing(target.read(partition, 0, end)) as chunks:
            async for theirs in chunks:
                ours = source.read(partition, compared, compared := compared + len(theirs))
                if theirs != [record async for some in ours for record in some]:
                    return False
    return compared == end


async def _copy(source: Log, target: KafkaLog, partition: int, start: int, end: int) -> None:
    messages: list[Message] = []
    size = 0

    async def send(up_to: int) -> None:
        landed = await target.producer.send(target.cluster.topic("events"), partition, messages)
        if landed != up_to - len(messages):
            raise SetupError("Something else wrote to the topic during the move. Run it again with another --prefix.")

    async for records in source.read(partition, start, end):
        for offset, value, seal in records:
            if messages and size + len(value) > SEND_BYTES:
                await send(offset)
                messages, size = [], 0
            messages.append((None, value, () if seal is None else [("seal", seal)]))
            size += len(value) + RECORD_OVERHEAD_BYTES
    if messages:
        await send(end)
