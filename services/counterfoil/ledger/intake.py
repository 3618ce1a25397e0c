"""The ledger's FastStream application. It reads the commands topic, whose group also assigns the partitions.

The group's offsets only save work. Each command's id is recorded with its effect, so reading one again does nothing.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from faststream import FastStream

from counterfoil.ledger import wire
from counterfoil.ledger.post import SIGNATURE, KafkaPost
from counterfoil.ledger.router import Router
from counterfoil.ledger.service import Ledger
from counterfoil.log.kafka import Cluster
from counterfoil.log.port import LogUnavailable
from counterfoil.log.subscriber import broker_for, running, subscribe
from counterfoil_events.commands import RefuseCommand, Request

logger = logging.getLogger("counterfoil")
SESSION_MS = 6000  # the least that a broker allows by default
LATEST_TIME_MS = 2**47  # a publisher sets a record's time, and may set any


class Intake(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, ledger: Ledger, router: Router, post: KafkaPost, member: str) -> None:
        self._ledger, self._router, self._post, self._authority = ledger, router, post, router.authority
        self._read: dict[TopicPartition, int] = {}
        self._replying: set[asyncio.Task[None]] = set()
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
            max_records=2000,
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
                    await self._keep_position()
            finally:
                await self._keep_position()
                # aiokafka tells the group that it leaves only if it has no such name.
                self._subscriber.consumer._coordinator._group_instance_id = None

    async def _keep_position(self) -> None:
        read, self._read, consumer = self._read, {}, self._subscriber.consumer
        with suppress(KafkaError, TimeoutError):
            if ours := {place: offset for place, offset in read.items() if place in consumer.assignment()}:
                await asyncio.wait_for(consumer.commit(ours), 1)

    async def _take(self, records: tuple[ConsumerRecord, ...]) -> None:
        """Returns when every command is decided, or is durable on its way to its partition."""
        parsed = [self._parse(record) for record in records]
        if any(revision > self._authority.state.revision for _, revision in parsed):
            await self._catch_up()
            parsed = [self._parse(record) for record in records]
        await asyncio.gather(
            *(self._obey(record, request) for record, (request, _) in zip(records, parsed, strict=True))
        )
        self._read |= {TopicPartition(record.topic, record.partition): record.offset + 1 for record in records}

    async def _catch_up(self) -> None:
        while True:
            with suppress(LogUnavailable):
                return await self._authority.catch_up()
            await asyncio.sleep(0.25)

    def _parse(self, record: ConsumerRecord) -> tuple[Request, int]:
        """With the revision that it needs. A token that we do not know may be newer than our authority."""
        value, headers, state = record.value or b"", dict(record.headers), self._authority.state
        at = datetime.fromtimestamp(min(max(record.timestamp or 0, 0), LATEST_TIME_MS) / 1000, UTC)
        try:
            if SIGNATURE in headers and self._post.is_ours(value, headers[SIGNATURE]):
                return wire.unpack(value, at)
            request = wire.published(value, headers.get("signature") or b"", at, self._authority.keys, state)
        except Exception:
            logger.exception("the command at %d:%d could not be read", record.partition, record.offset)
            request = Request(RefuseCommand(code="internal", detail="the ledger could not read this command"))
        if isinstance(request.command, RefuseCommand):
            request.id = f"{record.partition}:{record.offset}:{record.timestamp}"
            return request, state.revision + (request.command.code == "unauthenticated")
        return request, 0

    async def _obey(self, record: ConsumerRecord, request: Request) -> None:
        here = record.partition + 1
        if request.reply_to:
            # Its gateway asks again if no reply comes, so nothing need wait for it.
            self._replying.add(task := asyncio.create_task(self._reply(request, request.reply_to, here)))
            task.add_done_callback(self._replying.discard)
            return
        answer = await self._router.deliver(request, None if request.subject else here)
        if answer and answer.refusal and answer.refusal[0] == "internal":
            source = request.caller.name if request.caller else None
            refuse = RefuseCommand(code="internal", detail=answer.refusal[1], source=source, id=request.id)
            await self._router.deliver(Request(refuse, id=f"{record.partition}:{record.offset}"), here)

    async def _reply(self, request: Request, reply_to: str, here: int) -> None:
        if answer := await self._router.deliver(request, here):
            await self._post.reply(reply_to, answer)
