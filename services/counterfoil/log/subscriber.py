"""A FastStream batch subscriber that is handed Kafka's records as they are."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError
from faststream import AckPolicy, FastStream
from faststream.kafka import KafkaBroker
from faststream.message import StreamMessage
from faststream.security import BaseSecurity, SASLPlaintext, SASLScram256, SASLScram512

from counterfoil.log.admin import connected, must_read
from counterfoil.log.kafka import Cluster, stop

Handler = Callable[[tuple[ConsumerRecord, ...]], Awaitable[None]]
SASL = {"SCRAM-SHA-512": SASLScram512, "SCRAM-SHA-256": SASLScram256, "PLAIN": SASLPlaintext}


class _Broker(KafkaBroker):
    cluster: Cluster

    async def start(self) -> None:
        """FastStream would try a topic that it may not read for ever, and in silence."""
        subscribers: list[Any] = self.subscribers
        for subscriber in subscribers:
            if subscriber.topics:
                async with connected(self.cluster) as admin:
                    await must_read(admin, self.cluster, subscriber.topic_names_for_subscribe, subscriber.group_id)
        await super().start()


def broker_for(cluster: Cluster) -> KafkaBroker:
    """Topics are made, and their settings checked, in one place only."""
    ours = cluster.security
    sasl = SASL[ours.mechanism](ours.username, ours.password, ours.context)
    broker = _Broker(
        **cluster.common_options,
        security=sasl if ours.username else BaseSecurity(ours.context),
        allow_auto_create_topics=False,
        consumer_only=True,
        logger=None,
        apply_types=False,
        graceful_timeout=1,
    )
    broker.cluster = cluster
    return broker


async def _parse(records: tuple[ConsumerRecord, ...]) -> StreamMessage[Any]:
    """FastStream's own parser drops the whole batch for one header that is null or not UTF-8."""
    return StreamMessage(raw_message=records, body=b"")


async def _decode(message: StreamMessage[Any]) -> Any:
    return message.raw_message


def subscribe(broker: KafkaBroker, handler: Handler, *topics: str, **options: Any) -> Any:
    """The handler must not raise: FastStream would swallow that, and go on to the next batch.

    Keep `batch_timeout_ms` short, because FastStream sleeps that long after an empty poll.
    """
    subscriber = broker.subscriber(
        *topics,
        batch=True,
        auto_offset_reset="earliest",
        ack_policy=AckPolicy.MANUAL,
        no_reply=True,
        parser=_parse,
        decoder=_decode,
        **options,
    )
    subscriber(handler)
    return subscriber


@asynccontextmanager
async def running(app: FastStream) -> AsyncIterator[None]:
    """Waits for Kafka if it must. `app.run` would take over the signals, which belong to the whole process."""
    try:
        while True:
            try:
                await app.start()
                break
            except (KafkaError, TimeoutError):
                await stop(app)
                await asyncio.sleep(1)
        yield
    finally:
        await stop(app)
