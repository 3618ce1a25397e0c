"""The log on Kafka. aiokafka's retries and its `stop` have no deadline, so every call here has one."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError
from aiokafka.producer.message_accumulator import BatchBuilder

from counterfoil.clock import within
from counterfoil.log.port import LogUnavailable, Record
from counterfoil.log.security import Security
from counterfoil.log.unreadable import read_past_them

logger = logging.getLogger("counterfoil")

read_past_them()
DEADLINE_SECONDS = 5  # longer than a change of leader takes
DENIED_PAUSE_SECONDS = 0.25  # a denial comes at once, and some callers try again at once
MAX_RECORD_BYTES = 5 * 2**20
Message = tuple[bytes | None, bytes, Sequence[tuple[str, bytes]]]  # key, value, headers


def denial(user: str | None, what: str) -> str:
    return f"Kafka does not let {user or 'an anonymous user'} {what}. `counterfoil acls` prints the rights to add."


@cache
def _tell_once(line: str) -> None:
    """Callers try again in silence, so that work goes on once the right is granted."""
    logger.error(line)


@dataclass(frozen=True)
class Cluster:
    """Where one ledger's topics are, and how to get in."""

    servers: str
    prefix: str
    security: Security = field(default_factory=Security.from_environment)

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    @property
    def options(self) -> dict[str, Any]:
        return self.common_options | self.security.for_aiokafka

    @property
    def common_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.servers.split(","),
            "client_id": "counterfoil",
            "request_timeout_ms": DEADLINE_SECONDS * 1000,
            "metadata_max_age_ms": 10_000,
        }


_closing: set[asyncio.Task[None]] = set()


async def stop(client: Any) -> None:
    """In a task of its own, because aiokafka's `stop` can raise a CancelledError that is not ours."""
    with suppress(TimeoutError):
        await within(asyncio.gather(client.stop(), return_exceptions=True), 2)


def discard(client: Any) -> None:
    task = asyncio.create_task(stop(client))
    _closing.add(task)
    task.add_done_callback(_closing.discard)


class Connection:
    """A producer or consumer that is started when it is needed, and replaced after any error."""

    def __init__(self, kind: Any, **options: Any) -> None:
        self._kind, self._options = kind, options
        self._deed = "write" if kind is AIOKafkaProducer else "read"
        self._client: Any = None
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Any]:
        client = self._client
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                client = client or await self._start()
                yield client
        except (KafkaError, OSError) as error:
            if client is self._client and client is not None:
                discard(client)
                self._client = None
            if isinstance(error, TopicAuthorizationFailedError):
                _tell_once(line := denial(self._options.get("sasl_plain_username"), f"{self._deed} {error.args[0]}"))
                await asyncio.sleep(DENIED_PAUSE_SECONDS)
                raise LogUnavailable(line) from error
            raise LogUnavailable(f"Kafka did not answer: {error!r}") from error

    async def _start(self) -> Any:
        async with self._starting:
            if self._client is None:
                client = self._kind(**self._options)
                try:
                    await client.start()
                except BaseException:
                    discard(client)
                    raise
                self._client = client
            return self._client

    async def close(self) -> None:
        if self._client is not None:
            client, self._client = self._client, None
            await stop(client)


class Producer(Connection):
    """Not idempotent: a retry lands twice, and seals and command ids make the second copy void."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(AIOKafkaProducer, acks="all", max_request_size=MAX_RECORD_BYTES, **cluster.options)

    async def send(self, topic: str, partition: int, messages: Iterable[Message]) -> int:
        """As one record batch, which Kafka stores whole or not at all. Returns its first offset."""
        batch = BatchBuilder(MAX_RECORD_BYTES, 0)
        for key, value, headers in messages:
            if batch.append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
                raise ValueError(f"a batch for {topic} is larger than {MAX_RECORD_BYTES} bytes")
        batch.close()
        async with self.use() as producer:
            return int((await (await producer.send_batch(batch, topic, partition=partition))).offset)


def as_records(records: Iterable[ConsumerRecord]) -> list[Record]:
    return [
        (each.offset, each.value or b"", dict(each.headers).get("seal") if each.headers else None) for each in records
    ]


class KafkaLog:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self._topic = cluster, cluster.topic("events")
        self.producer = Producer(cluster)
        self._offsets = Connection(AIOKafkaConsumer, **cluster.options)  # never polls, so no call waits behind one

    async def append(self, partition: int, values: list[bytes], seal: bytes) -> int:
        messages: list[Message] = [(None, value, ()) for value in values[:-1]]
        return await self.producer.send(self._topic, partition, [*messages, (None, values[-1], [("seal", seal)])])

    async def end(self, partition: int) -> int:
        place = TopicPartition(self._topic, partition)
        async with self._offsets.use() as consumer:
            return int((await consumer.end_offsets([place]))[place])

    async def read(self, partition: int, start: int, end: int) -> AsyncGenerator[list[Record]]:
        place = TopicPartition(self._topic, partition)
        reading = Connection(AIOKafkaConsumer, auto_offset_reset="none", fetch_max_wait_ms=50, **self.cluster.options)
        try:
            async with reading.use() as consumer:
                consumer.assign([place])
                consumer.seek(place, start)
            while start < end:
                async with reading.use() as consumer:
                    records: list[ConsumerRecord] = []
                    while not records and await consumer.position(place) < end:
                        records = (await consumer.getmany(place, timeout_ms=200)).get(place, [])
                    start = await consumer.position(place)
                yield as_records(record for record in records if record.offset < end)
        finally:
            await reading.close()

    async def close(self) -> None:
        await asyncio.gather(self.producer.close(), self._offsets.close(), *_closing)
