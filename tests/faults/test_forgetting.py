"""A log that could forget is refused, and one that has forgotten claims nothing."""

import sqlite3
from contextlib import closing

import pytest
import uvloop
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from counterfoil.demo.process import until
from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.log.kafka import MAX_RECORD_BYTES, Cluster
from counterfoil.log.topics import NEVER_FORGETS
from counterfoil.running.opening import opened
from tests.support.ledgers import on_own_embedded, refused

SAFE = NEVER_FORGETS | {"flush.messages": "1", "max.message.bytes": str(MAX_RECORD_BYTES)}


@pytest.fixture
def cluster(kafka, tmp_path):
    return Cluster(kafka, f"{tmp_path.parent.name}-{tmp_path.name}")


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka})


def start(cluster, folder):
    """What every service does first."""

    async def open_the_log():
        async with opened(Folder(folder), cluster, create_with=1):
            pass

    uvloop.run(open_the_log())


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("cleanup.policy", "compact"),
        ("retention.ms", "604800000"),
        ("retention.bytes", "1000000000"),
        ("unclean.leader.election.enable", "true"),
        ("flush.messages", "1000"),
        ("max.message.bytes", "1000000"),
    ],
)
def test_a_setting_that_could_lose_records_is_refused(cluster, admin, tmp_path, setting, value):
    topic = NewTopic(cluster.topic("events"), 2, 1, config=SAFE | {setting: value})
    admin.create_topics([topic])[topic.topic].result()
    with pytest.raises(SetupError, match=f"could lose records: [^;]*{setting}[^;]*$"):
        start(cluster, tmp_path)


@pytest.mark.parametrize("name", ["commands", "outcomes"])
def test_a_topic_that_could_drop_a_cancel_or_an_outcome_is_refused(cluster, admin, tmp_path, name):
    topic = NewTopic(cluster.topic(name), 1, 1, config=SAFE | {"cleanup.policy": "compact"})
    admin.create_topics([topic])[topic.topic].result()
    with pytest.raises(SetupError, match=f"{topic.topic} could lose records: cleanup.policy is compact"):
        start(cluster, tmp_path)


@pytest.mark.parametrize("name", ["events", "commands"])
def test_added_partitions_are_refused(cluster, admin, tmp_path, name):
    start(cluster, tmp_path)
    topic = cluster.topic(name)
    admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    until(lambda: len(admin.list_topics(topic).topics[topic].partitions) == 5)
    with pytest.raises(SetupError, match=f"{topic} has 5 partitions, and this ledger needs"):
        start(cluster, tmp_path)


def copy(source, to):
    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(to)) as writing:
        reading.backup(writing)


@on_own_embedded
def test_a_log_that_comes_back_shorter_claims_nothing_until_it_is_resumed(own_scene, tmp_path):
    scene, ledger = own_scene, own_scene.ledger
    waiting, _ = scene.agent.propose(scene.credit("large", 80)), scene.lead
    copy(ledger.data / "log.db", tmp_path / "backup.db")
    assert scene.lead.approve(waiting).outcome == "executed"
    assert scene.agent.propose(scene.credit("forgotten")).outcome == "executed"
    ledger.kill()  # before the cache has saved them
    copy(tmp_path / "backup.db", ledger.data / "log.db")
    ledger.start()

    with refused("log_shortened"):
        scene.agent.propose(scene.credit("forgotten"))
    assert scene.lead.approve(waiting, wait=0.2).outcome is None

    scene.admin.post("/v1/resumptions", {"note": "compared with the shop's books"})
    assert scene.agent.look(waiting.id).outcome == "unknown"
    assert scene.agent.do("reconcile", waiting.id).outcome == "executed"
    assert scene.agent.propose(scene.credit("new", 30)).outcome == "executed"
    assert [len(scene.operation(key).calls) for key in ("large", "forgotten", "new")] == [1, 1, 1]
