"""Requests to other processes go by the commands topic, and their answers return by the replies topic."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from itertools import count

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from counterfoil.clock import within
from counterfoil.keys import same, sign
from counterfoil.ledger import wire
from counterfoil.ledger.answers import Answer, NoAnswer
from counterfoil.ledger.keeper import Keeper
from counterfoil.log.kafka import MAX_RECORD_BYTES, Cluster, Connection, Message, Producer
from counterfoil.log.port import LogUnavailable
from counterfoil_events.commands import Request

SIGNATURE = "service-signature"
REPLY_SECONDS = 2.0


class KafkaPost:
    def __init__(self, name: str, cluster: Cluster, authority: Keeper) -> None:
        self._name, self._cluster, self._authority, self._numbers = name, cluster, authority, count()
        self._producer = Producer(cluster)
        self._outbox: dict[tuple[str, int], list[tuple[Message, asyncio.Future[None]]]] = {}
        self._waiting: dict[str, asyncio.Future[Answer]] = {}
        self._listening = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None
        self._senders: set[asyncio.Task[None]] = set()

    def is_ours(self, value: bytes, signature: bytes | None) -> bool:
        return same(sign(self._authority.keys.services, value), signature or b"")

    async def send(self, partition: int, request: Request) -> None:
        await self._publish("commands", partition - 1, None, wire.pack(request, self._authority.state.revision))

    async def ask(self, partition: int, request: Request) -> Answer:
        self._listener = self._listener or asyncio.create_task(self._listen())
        reply_to = f"{self._name}/{next(self._numbers)}"
        self._waiting[reply_to] = answer = asyncio.Future[Answer]()
        try:
            if not self._listening.is_set():
                await within(self._listening.wait(), REPLY_SECONDS)
            await self.send(partition, replace(request, reply_to=reply_to))
            return await within(answer, request.wait_seconds + REPLY_SECONDS)
        except TimeoutError:
            raise NoAnswer from None
        finally:
            del self._waiting[reply_to]

    async def reply(self, reply_to: str, answer: Answer) -> None:
        """A reply that is lost is asked for again."""
        with suppress(LogUnavailable):
            await self._publish("replies", 0, reply_to.encode(), wire.ANSWERS.dump_json(answer))

    async def _publish(self, topic: str, partition: int, key: bytes | None, value: bytes) -> None:
        """All that is ready while one batch is in flight shares the next."""
        signature = sign(self._authority.keys.services, (key or b"") + value)
        sent = asyncio.Future[None]()
        if (topic, partition) not in self._outbox:
            self._outbox[topic, partition] = []
            self._senders.add(sender := asyncio.create_task(self._flush(topic, partition)))
            sender.add_done_callback(self._senders.discard)
        self._outbox[topic, partition].append(((key, value, [(SIGNATURE, signature)]), sent))
        await sent

    async def _flush(self, topic: str, partition: int) -> None:
        queue = self._outbox[topic, partition]
        while queue:
            size = taken = 0
            while taken < len(queue) and size < MAX_RECORD_BYTES // 5:
                size, taken = size + len(queue[taken][0][1]) + 200, taken + 1
            failure = None
            try:
                await self._producer.send(self._cluster.topic(topic), partition, [each for each, _ in queue[:taken]])
            except LogUnavailable as error:
                failure, taken = error, len(queue)
            for _, sent in queue[:taken]:
                if not sent.done():
                    sent.set_exception(LogUnavailable(str(failure))) if failure else sent.set_result(None)
            del queue[:taken]
        del self._outbox[topic, partition]

    async def _listen(self) -> None:
        place = TopicPartition(self._cluster.topic("replies"), 0)
        while True:
            replies = Connection(AIOKafkaConsumer, auto_offset_reset="latest", **self._cluster.options)
            try:
                async with replies.use() as consumer:
                    consumer.assign([place])
                    await consumer.position(place)
                self._listening.set()
                while True:
                    async with replies.use() as consumer:
                        records = (await consumer.getmany(place, timeout_ms=1000)).get(place, [])
                    for record in records:
                        self._hear(record)
            except LogUnavailable:
                self._listening.clear()
                await asyncio.sleep(0.25)
            finally:
                await replies.close()

    def _hear(self, record: ConsumerRecord) -> None:
        key, value = record.key or b"", record.value or b""
        answer = self._waiting.get(key.decode(errors="replace"))
        if answer and not answer.done() and self.is_ours(key + value, dict(record.headers).get(SIGNATURE)):
            answer.set_result(wire.ANSWERS.validate_json(value))

    async def close(self) -> None:
        tasks = [*self._senders, *filter(None, [self._listener])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._producer.close()
