"""Kafka as the services may meet it: slow, sometimes down, and never clear about what became of a write."""

import asyncio
from collections import defaultdict
from contextvars import Context
from typing import NamedTuple

from counterfoil.ledger.post import KafkaPost
from counterfoil.log.kafka import Cluster
from counterfoil.log.port import LogUnavailable
from tests.simulation.loop import EPOCH


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: list


class Kafka:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.topics = defaultdict(list)
        self.listeners = []
        self.down = False
        self.failure_rate = self.random.choice([0, 0.02, 0.1])

    async def _travel(self):
        slow = self.world.faulty and self.random.random() < 0.03
        await asyncio.sleep(self.random.uniform(0.001, 0.5 if slow else 0.01))

    async def _reach(self):
        await self._travel()
        if self.down:
            await asyncio.sleep(0.3)
            raise LogUnavailable("down")

    def store(self, topic, partition, messages):
        records, now = self.topics[topic, partition], (EPOCH.timestamp() + self.world.loop.time()) * 1000
        first = len(records)
        records += [Record(partition, first + n, int(now), *message) for n, message in enumerate(messages)]
        for listener in self.listeners:
            listener(topic, records[first:])
        return first

    async def send(self, topic, partition, messages):
        topic = topic.rpartition(".")[2]
        await self._reach()
        fate = "landed"
        if self.world.faulty and self.random.random() < self.failure_rate:
            fate = self.random.choice(["lost", "unacknowledged", "late", "twice"])
            self.world.count(f"append {fate}")
        if fate == "late":
            delay = self.random.uniform(0, 1.5)
            self.world.loop.call_later(delay, self.store, topic, partition, messages, context=Context())
        if fate in ("unacknowledged", "twice"):
            self.store(topic, partition, messages)
        offset = self.store(topic, partition, messages) if fate in ("landed", "twice") else None
        await self._travel()
        if offset is None:
            raise LogUnavailable(fate)
        return offset

    async def append(self, partition, values, seal):
        messages = [(None, value, []) for value in values[:-1]]
        return await self.send("events", partition, [*messages, (None, values[-1], [("seal", seal)])])

    async def end(self, partition):
        await self._reach()
        end = len(self.topics["events", partition])
        await self._travel()
        return end

    async def read(self, partition, start, end):
        while start < end:
            await self._reach()
            some = self.events(partition)[start : min(end, start + self.random.choice([3, 50, 500]))]
            yield some
            start += len(some)

    def events(self, partition):
        return [(r.offset, r.value, dict(r.headers).get("seal")) for r in self.topics["events", partition]]


class Post(KafkaPost):
    def __init__(self, name, kafka, keeper):
        super().__init__(name, Cluster("", "simulated"), keeper)
        self._producer = self._kafka = kafka

    async def _listen(self):
        heard = asyncio.Queue()
        self._kafka.listeners.append(lambda topic, records: topic == "replies" and heard.put_nowait(records))
        self._listening.set()
        while True:
            for record in await heard.get():
                self._hear(record)


class Group:
    """Assigns the partitions. A member that it has given up on hears of that late, and goes on as if it owned them."""

    def __init__(self, world):
        self.world, self.members, self.committed = world, [], defaultdict(int)

    def rebalance(self):
        present = [node for node in self.members if node.in_group]
        for node in self.members:
            if node.process.died_at is None:
                numbers = [n for n in node.router.numbers if present and present[n % len(present)] is node]
                node.assignments.put_nowait(numbers)

    async def take_part(self, node):
        reading = None
        while True:
            numbers = await node.assignments.get()
            await asyncio.sleep(self.world.random.uniform(0, 0.4))
            await node.ledger.revoke()
            node.ledger.assign(numbers)
            node.numbers = numbers
            node.positions = {number: self.committed[number] for number in numbers}
            node.mail.set()
            reading = reading or asyncio.create_task(self._read(node))

    async def _read(self, node):
        kafka = self.world.kafka
        kafka.listeners.append(lambda topic, _: topic == "commands" and node.mail.set())
        while True:
            await node.mail.wait()
            node.mail.clear()
            await kafka._travel()
            positions = node.positions
            records = [record for n, at in positions.items() for record in kafka.topics["commands", n - 1][at:]]
            positions |= {record.partition + 1: record.offset + 1 for record in records}
            await node.intake.take(tuple(records))
            if self.world.random.random() < 0.3:
                self.committed |= positions
