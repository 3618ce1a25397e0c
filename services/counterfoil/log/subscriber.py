"""A FastStream batch subscriber that is handed Kafka's records as they are."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from aiokafka import ConsumerRecord
from faststream import AckPolicy
from faststream.kafka import KafkaBroker
from faststream.message import StreamMessage

from counterfoil.log.kafka import Cluster

Handler = Callable[[tuple[ConsumerRecord, ...]], Awaitable[None]]


def broker_for(cluster: Cluster) -> KafkaBroker:
    """Topics are made, and their settings checked, in one place only."""
    return KafkaBroker(
        **cluster.options,
        allow_auto_create_topics=False,
        logger=logging.getLogger("faststream"),
        apply_types=False,
        graceful_timeout=1,
    )


async def _parse(records: tuple[ConsumerRecord, ...]) -> StreamMessage[Any]:
    """FastStream's own parser drops the whole batch for one header that is null or not UTF-8."""
    return StreamMessage(raw_message=records, body=b"")


async def _decode(message: StreamMessage[Any]) -> Any:
    return message.raw_message


def subscribe(broker: KafkaBroker, handler: Handler, *topics: str, **options: Any) -> Any:
    """The handler must not raise: FastStream would log that, and go on to the next batch."""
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
