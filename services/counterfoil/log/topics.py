"""Makes a ledger's topics, and refuses to run on a log that can forget."""

import asyncio
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from counterfoil.errors import SetupError
from counterfoil.log.admin import TOPIC_DENIED, administering, denied, describe, must_read
from counterfoil.log.kafka import MAX_RECORD_BYTES, Cluster

KEEPS_EACH = {"cleanup.policy": "delete", "unclean.leader.election.enable": "false"}
NEVER_FORGETS = KEEPS_EACH | {"retention.ms": "-1", "retention.bytes": "-1"}
NEEDS = {"events": NEVER_FORGETS, "commands": KEEPS_EACH, "outcomes": KEEPS_EACH, "replies": {}}
FLUSHED = {"flush.messages": "1", "index.interval.bytes": "65536"}  # each entry in an index costs two more syncs
REPLIES_KEPT = {"retention.ms": "600000", "segment.ms": "600000"}


async def exists(cluster: Cluster) -> bool:
    async with administering(cluster) as admin:
        events = [cluster.topic("events")]
        await must_read(admin, cluster, events)
        return any((await describe(admin, cluster, events)).values())


async def prepare(cluster: Cluster, *, create_with: int | None) -> dict[str, int] | None:
    """Each topic's partition count, or None if there are no topics yet and it is not for us to make them."""
    async with administering(cluster) as admin:
        if create_with:
            await _create(admin, cluster, create_with)
        while (topics := await _describe(admin, cluster)) is None and create_with:
            await asyncio.sleep(0.05)
        if topics is None:
            return None
        await must_read(admin, cluster, [cluster.topic("events")])
        for name in NEEDS if create_with else ["events"]:
            await _must_be_safe(admin, cluster, name, topics[name])
        return {name: len(partitions) for name, partitions in topics.items()}


async def _create(admin: Any, cluster: Cluster, partitions: int) -> None:
    """With one or two brokers no replica can stand in for the disk, so each append is flushed."""
    replicas = min(3, len((await admin.describe_cluster())["brokers"]))
    large = {"max.message.bytes": str(MAX_RECORD_BYTES)}
    durable = large | ({"min.insync.replicas": "2"} if replicas == 3 else FLUSHED)
    wanted = {
        "events": (partitions + 1, durable | NEVER_FORGETS),
        "commands": (partitions, durable | KEEPS_EACH | {"message.timestamp.type": "LogAppendTime"}),
        "outcomes": (partitions, durable | KEEPS_EACH),
        "replies": (1, large | REPLIES_KEPT),
    }
    existing = await admin.list_topics()
    topics = [
        NewTopic(cluster.topic(name), count, replicas, topic_configs=settings)
        for name, (count, settings) in wanted.items()
        if cluster.topic(name) not in existing
    ]
    for topic, code, *why in (await admin.create_topics(topics)).topic_errors if topics else ():
        if code == TOPIC_DENIED:
            raise denied(cluster, f"create {topic}")
        if code not in (0, TopicAlreadyExistsError.errno):
            raise SetupError(f"Kafka would not create {topic}: {why[0] if why else for_code(code).__name__}")


async def _describe(admin: Any, cluster: Cluster) -> dict[str, list[Any]] | None:
    found = await describe(admin, cluster, [cluster.topic(name) for name in NEEDS])
    topics = {name: found[cluster.topic(name)] for name in NEEDS}
    return topics if all(topics.values()) else None


async def _must_be_safe(admin: Any, cluster: Cluster, kind: str, partitions: list[Any]) -> None:
    topic = cluster.topic(kind)
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    if response.resources[0][0] == TOPIC_DENIED:
        raise denied(cluster, f"describe the configs of {topic}")
    settings = {name: value for name, value, *_ in response.resources[0][4]}
    replicas = min(len(partition["replicas"]) for partition in partitions)
    faults = [
        f"{name} is {settings.get(name)}, not {value}"
        for name, value in NEEDS[kind].items()
        if settings.get(name) != value
    ]
    in_sync = min(replicas, int(settings.get("min.insync.replicas", 1)))
    if kind != "replies" and in_sync < 2 and settings.get("flush.messages") != "1":
        faults.append("it needs two replicas with min.insync.replicas=2, or else flush.messages=1")
    if int(settings.get("max.message.bytes", 0)) < MAX_RECORD_BYTES:
        faults.append(f"max.message.bytes is below {MAX_RECORD_BYTES}")
    if faults:
        raise SetupError(f"The topic {topic} could lose records: {'; '.join(faults)}. Change that, and start again.")
