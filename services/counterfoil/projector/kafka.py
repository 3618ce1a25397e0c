"""A projector as a FastStream application. Its position is in its tables, so it needs no consumer group."""

import asyncio
from collections import defaultdict
from itertools import groupby
from operator import attrgetter
from zlib import crc32

from aiokafka import ConsumerRecord, TopicPartition
from faststream import FastStream
from faststream.kafka import TopicPartition as Declared

from counterfoil.log.kafka import Cluster, Message, Producer, as_records
from counterfoil.log.port import LogUnavailable
from counterfoil.log.subscriber import broker_for, running, subscribe
from counterfoil.projector.projector import Projector, Publish
from counterfoil_projections.database import TablesUnavailable
from counterfoil_projections.tables import Overtaken

RETRY_SECONDS = 1
FETCH_BYTES = 4 * 2**20
NOTICES_PER_BATCH = 400  # each is at most a few kilobytes
CLOUD_EVENT = [("content-type", b"application/cloudevents+json")]


def publisher(cluster: Cluster, producer: Producer, partitions: int) -> Publish:
    """One action's outcomes go to one partition, in order."""

    async def send(partition: int, messages: list[Message]) -> None:
        for start in range(0, len(messages), NOTICES_PER_BATCH):
            await producer.send(cluster.topic("outcomes"), partition, messages[start : start + NOTICES_PER_BATCH])

    async def publish(notices: list[tuple[str, bytes]]) -> None:
        by_partition = defaultdict[int, list[Message]](list)
        for subject, value in notices:
            key = subject.encode()
            by_partition[crc32(key) % partitions].append((key, value, CLOUD_EVENT))
        for result in await asyncio.gather(*map(send, by_partition, by_partition.values()), return_exceptions=True):
            if result:
                raise result

    return publish


class ProjectorApp:
    def __init__(self, cluster: Cluster, projector: Projector) -> None:
        self._projector, self._topic = projector, cluster.topic("events")
        self._turn = asyncio.Lock()
        self._failure: Exception | None = None
        self._seeks = 0
        self.placed = False
        """The consumer stands where the tables do."""
        self._stuck = False
        """The latest records could not be taken, and will be fetched again."""
        broker = broker_for(cluster)
        partitions = [Declared(self._topic, number) for number in projector.partitions]
        self._subscriber = subscribe(
            broker,
            self._take,
            partitions=partitions,
            batch_timeout_ms=25,
            check_crcs=False,
            max_partition_fetch_bytes=FETCH_BYTES,
        )
        self.app = FastStream(broker, logger=None)

    def is_ready(self) -> bool:
        return self.placed and not self._stuck

    async def run(self) -> None:
        async with running(self.app):
            while self._failure is None:
                async with self._turn:
                    await self._place(only_if_moved=self.placed)
                await asyncio.sleep(0.5)
            raise self._failure

    async def _place(self, *, only_if_moved: bool = False) -> None:
        try:
            if await self._projector.overtaken():
                self._stuck = False
            elif only_if_moved:
                return
            self.placed = False
            await self._projector.resume()
        except (LogUnavailable, TablesUnavailable) as error:
            self.placed = False
            self._projector.waits(error)
            return
        if not self._stuck:
            self._projector.waits(None)
        self._subscriber.consumer.resume(*self._subscriber.consumer.assignment())
        for number, reader in self._projector.readers.items():
            self._subscriber.consumer.seek(TopicPartition(self._topic, number), reader.seen)
        self.placed, self._seeks = True, self._seeks + 1

    async def _take(self, records: tuple[ConsumerRecord, ...]) -> None:
        """Records that were fetched before a seek are dropped, and the seek fetches them again."""
        seeks, placed, consumer = self._seeks, self.placed, self._subscriber.consumer
        consumer.pause(*consumer.assignment())  # or it would fetch a few records now, and the rest a pause later
        async with self._turn:
            try:
                if not (placed and self.placed and seeks == self._seeks):
                    raise Overtaken
                grouped = groupby(records, attrgetter("partition"))
                await self._projector.take({number: as_records(some) for number, some in grouped})
                self._stuck = False
                self._projector.waits(None)
            except Overtaken:
                await self._place()
            except (LogUnavailable, TablesUnavailable) as error:
                self._stuck = True
                self._projector.waits(error)
                await asyncio.sleep(RETRY_SECONDS)
                await self._place()
            except Exception as error:
                self.placed, self._failure = False, error
        if consumer.highwater(TopicPartition(self._topic, records[-1].partition)) == records[-1].offset + 1:
            await self._projector.pause()
        consumer.resume(*consumer.assignment())
