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

from counterfoil.log.kafka import Cluster, stop

Handler = Callable[[tuple[ConsumerRecord, ...]], Awaitable[None]]


def broker_for(cluster: Cluster) -> KafkaBroker:
    """Topics are made, and their settings checked, in one place only."""
    return KafkaBroker(
        **cluster.options,
        allow_auto_create_topics=False,
        logger=None,
        apply_types=False,
        graceful_timeout=1,
    )


async def _parse(records: tuple[ConsumerRecord, ...]) -> StreamMessage[Any]:
    """FastStream's own parser drops the whole batch for one header that is null or not UTF-8."""
    return StreamMessage(raw_message=records, body=b"")


async def _decode(message: StreamMessage[Any]) -> Any:
    return message.raw_message


def subscribe(broker: KafkaBroker, handler: Handler, *topics: str, **options: Any) -> Any:
    """The handler must not raise: FastStream would log that, and go on to the next batch.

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
            except KafkaError:
                await stop(app)
                await asyncio.sleep(1)
        yield
    finally:
        await stop(app)
