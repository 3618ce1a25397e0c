"""python -m tests.benchmarks.replay LOG.db...: a replay from Kafka, beside a consumer that only parses the JSON.

Each embedded log, such as those that `tests.benchmarks.growth` leaves, is first copied to a local broker.
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition

from counterfoil.auditing.replay import Replay
from counterfoil.auditing.source import reading
from counterfoil.local_kafka import Broker
from counterfoil.log import seals, topics
from counterfoil.log.kafka import Cluster, KafkaLog
from counterfoil.running.process import tune_the_collector
from tests.support.programs import free_port


async def copy(file, cluster):
    async with reading(file) as (source, ledger):
        await topics.prepare(cluster, create_with=ledger.partitions - 1)
        log = KafkaLog(cluster)
        for number in range(ledger.partitions):
            async for batch in seals.Reader(ledger, number, 0).catch_up(source):
                await seals.append(log, number, batch)
        await log.close()


async def parse_only(cluster, ends):
    async with AIOKafkaConsumer(auto_offset_reset="earliest", **cluster.options) as consumer:
        consumer.assign([TopicPartition(cluster.topic("events"), number) for number in range(len(ends))])
        left = sum(ends)
        while left:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                left -= len([json.loads(record.value) for record in records])


async def measure(file, cluster):
    await copy(file, cluster)
    async with reading(cluster) as (log, ledger):
        ends = await (replay := Replay(log, ledger)).ends()
        began = time.perf_counter()
        await parse_only(cluster, ends)
        parsed = time.perf_counter()
        found = await replay.run(ends)
        seconds = time.perf_counter() - parsed
    assert not found.unlawful
    rates = f"{found.events / seconds:.0f}/s, bare {found.events / (parsed - began):.0f}/s"
    memory = psutil.Process().memory_info().rss >> 20
    print(f"{found.events} events in {seconds:.1f} s: {rates}, ratio {(parsed - began) / seconds:.2f}, {memory} MiB")


if __name__ == "__main__":
    tune_the_collector()
    with TemporaryDirectory() as folder, Broker(Path(folder), free_port()) as broker:
        for number, file in enumerate(sys.argv[1:]):
            uvloop.run(measure(Path(file), Cluster(broker.address, f"copy-{number}")))
