"""python -m tests.benchmarks.published [SECONDS]: proposals published to Kafka and read back as outcomes.

Five thousand are outstanding at all times. At the end it times how long the three layers take to catch up.
"""

import hmac
import json
import sys
import time
from itertools import count

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from counterfoil.demo.process import until
from tests.benchmarks.rig import payload, rig

OUTSTANDING = 5000


async def run(ledger, agent, seconds):
    async def publish(how_many):
        for _ in range(how_many):
            data = {"key": str(number := next(numbers)), "tool": "post", "payload": payload(number)}
            value = json.dumps(
                {"specversion": "1.0", "type": "action.proposed", "source": agent.name, "id": data["key"], "data": data}
            ).encode()
            signature = hmac.digest(agent.token.encode(), value, "sha256").hex().encode()
            await producer.send(
                f"{ledger.prefix}.commands", value, agent.name.encode(), headers=[("signature", signature)]
            )

    numbers, done = count(), 0
    async with (
        AIOKafkaProducer(bootstrap_servers=ledger.kafka, acks="all", linger_ms=5, max_batch_size=2**19) as producer,
        AIOKafkaConsumer(
            f"{ledger.prefix}.outcomes", bootstrap_servers=ledger.kafka, auto_offset_reset="earliest"
        ) as consumer,
    ):
        began, waiting = time.perf_counter(), OUTSTANDING
        await publish(OUTSTANDING)
        while waiting:
            batches = await consumer.getmany(timeout_ms=30_000)
            outcomes = [json.loads(record.value)["data"] for records in batches.values() for record in records]
            assert outcomes and all(outcome["outcome"] == "executed" for outcome in outcomes)
            done += len(outcomes)
            if time.perf_counter() - began < seconds:
                await publish(len(outcomes))
            else:
                waiting -= len(outcomes)
        return done / (time.perf_counter() - began), outcomes[-1]["action"]


if __name__ == "__main__":
    with rig("kafka") as ledger:
        agent = ledger.add("publisher")
        until(lambda: not ledger.admin.get("/v1/actions", limit=1)["behind"])
        rate, last = uvloop.run(run(ledger, agent, float(sys.argv[1]) if sys.argv[1:] else 60))
        ended = time.perf_counter()
        agent.evidence(last)
        print(
            f"{rate:.0f} actions a second; the layers had caught up {time.perf_counter() - ended:.2f} s after the last"
        )
