"""A stock FastStream consumer, which prints each key of one principal. It never gets past the key that it is given."""

import asyncio
import sys

from faststream import AckPolicy, FastStream
from faststream.kafka import KafkaBroker

from counterfoil import ActionOutcome, OutcomeEvent

servers, topic, principal, stall_at = sys.argv[1:]
broker = KafkaBroker(servers, logger=None)
# A member with a fixed name takes its partitions back without waiting for its dead self to time out.
member = {"group_id": principal, "group_instance_id": principal}


@broker.subscriber(topic, auto_offset_reset="earliest", ack_policy=AckPolicy.NACK_ON_ERROR, **member)
async def take(event: OutcomeEvent):
    if isinstance(event.data, ActionOutcome) and event.data.principal == principal:
        if event.data.key == stall_at:
            print("stalled", flush=True)
            await asyncio.Future()
        print(event.data.key, flush=True)


asyncio.run(FastStream(broker, logger=None).run())
