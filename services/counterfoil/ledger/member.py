"""The ledger's FastStream application. It reads the commands topic, whose group also assigns the partitions."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from faststream import FastStream

from counterfoil.clock import within
from counterfoil.errors import SetupError
from counterfoil.ledger.intake import Intake
from counterfoil.ledger.service import Ledger
from counterfoil.log.kafka import Cluster
from counterfoil.log.subscriber import broker_for, running, subscribe

SESSION_MS = 6000  # the least that a broker allows by default
FULL_BATCH = 400


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, ledger: Ledger, intake: Intake, member: str) -> None:
        self._ledger, self._intake = ledger, intake
        self._read: dict[TopicPartition, int] = {}
        self._failure: Exception | None = None
        self.joined = False
        broker = broker_for(cluster)
        self._subscriber = subscribe(
            broker,
            self._take,
            cluster.topic("commands"),
            group_id=cluster.topic("ledgers"),
            group_instance_id=member,
            listener=self,
            isolation_level="read_committed",
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=500,
            batch_timeout_ms=10,
            max_records=FULL_BATCH,
        )
        self.app = FastStream(broker, logger=None)

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        await self._ledger.revoke()

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._ledger.assign(place.partition + 1 for place in assigned)
        self.joined = True

    async def run(self) -> None:
        """Its place in the group has a name, so a ledger that restarts after a kill has its partitions back at once."""
        async with running(self.app):
            try:
                while True:
                    await asyncio.sleep(1)
                    self._must_be_well()
                    await self._keep_position()
            finally:
                await self._keep_position()
                # aiokafka tells the group that it leaves only if it has no such name.
                self._subscriber.consumer._coordinator._group_instance_id = None

    def _must_be_well(self) -> None:
        """FastStream and aiokafka would go on in silence, having lost commands or their place in the group."""
        if self._failure:
            raise self._failure
        group = self._subscriber.consumer._coordinator
        beat = group._heartbeat_task
        fenced = beat and beat.done() and not beat.cancelled() and beat.exception()
        if fenced or group._coordination_task.done():
            raise SetupError("Kafka has shut this ledger out of its group. Does another have its hostname and --data?")

    async def _keep_position(self) -> None:
        read, self._read, consumer = self._read, {}, self._subscriber.consumer
        with suppress(KafkaError, TimeoutError):
            if ours := {place: offset for place, offset in read.items() if place in consumer.assignment()}:
                await within(consumer.commit(ours), 1)

    async def _take(self, records: tuple[ConsumerRecord, ...]) -> None:
        try:
            if not self._failure:
                await self._intake.take(records)
        except Exception as error:
            self._failure = error
        if self._failure:
            return
        self._read |= {TopicPartition(record.topic, record.partition): record.offset + 1 for record in records}
        for _ in range(50 if len(records) == FULL_BATCH else 0):  # a backlog waits in the topic, not against a limit
            if self._ledger.dispatcher.calls_in_flight < 2 * FULL_BATCH:
                break
            await asyncio.sleep(0.005)
