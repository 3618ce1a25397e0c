"""A ledger's topics, through a Kafka client that is not ours, with its default partitioner."""

import hmac
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from uuid import uuid4

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from counterfoil.demo.actor import Actor, Refused
from counterfoil.demo.operation import PATIENCE_SECONDS
from counterfoil.demo.process import until
from counterfoil_events.identity import action_id
from counterfoil_events.views import ActionView


def command(actor, data, type="action.proposed", **envelope):
    return {"specversion": "1.0", "type": type, "source": actor.name, "id": str(uuid4()), "data": data} | envelope


def signature(token, value):
    return [("signature", hmac.new(token.encode(), value, "sha256").hexdigest())]


class Topics:
    def __init__(self, ledger):
        self.prefix = ledger.prefix
        self.client = {"bootstrap.servers": ledger.kafka}
        self.producer = Producer(self.client | {"message.max.bytes": 4_000_000, "linger.ms": 0})

    def send(self, value, headers=(), topic="commands", **place):
        """Returns the record once the broker has it."""
        reports = []
        self.producer.produce(
            f"{self.prefix}.{topic}", value, headers=list(headers), on_delivery=lambda *r: reports.append(r), **place
        )
        self.producer.flush(PATIENCE_SECONDS)
        [(error, record)] = reports
        assert error is None
        return record

    def publish(self, actor, event, **place):
        value = json.dumps(event).encode()
        return self.send(value, signature(actor.token, value), **{"key": actor.name} | place)

    def configure(self, topic, setting, value):
        entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
        resource, admin = (
            ConfigResource("topic", f"{self.prefix}.{topic}", incremental_configs=[entry]),
            AdminClient(self.client),
        )
        admin.incremental_alter_configs([resource])[resource].result()
        until(lambda: admin.describe_configs([resource])[resource].result()[setting].value == value)

    def records(self, topic):
        """All that the topic holds now."""
        name = f"{self.prefix}.{topic}"
        settings = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True}
        with closing(Consumer(self.client | settings | {"fetch.wait.max.ms": 1})) as consumer:
            unread = set(consumer.list_topics(name, PATIENCE_SECONDS).topics[name].partitions)
            consumer.assign([TopicPartition(name, partition, OFFSET_BEGINNING) for partition in unread])
            records = []
            while unread:
                record = consumer.poll(PATIENCE_SECONDS)
                if record.error():
                    unread.discard(record.partition())
                else:
                    records.append(record)
        return records

    def published(self, type, **wanted):
        """The outcomes topic's events of this type whose data has these values."""
        events = (json.loads(record.value()) for record in self.records("outcomes"))
        return [event for event in events if event["type"] == type and wanted.items() <= event["data"].items()]

    def outcome(self, action, **wanted):
        return until(lambda: self.published("action.outcome", action=action, **wanted), "an outcome")[-1]["data"]

    def refusal(self, event):
        return until(lambda: self.published("command.refused", id=event["id"]), "a refusal")[-1]["data"]


@dataclass
class Publisher(Actor):
    """Proposes through Kafka, and takes what came of it from the outcomes topic. HTTP only adds the other fields."""

    topics: Topics
    proposed: set = field(default_factory=set)

    def propose(self, proposal, wait=True):
        action, event = action_id(self.name, proposal["key"]), command(self, proposal)
        before = self._look_when_published(action) if action in self.proposed else None
        heard = len(self.topics.published("action.outcome", action=action)) if before else 0
        self.topics.publish(self, event)
        self.proposed.add(action)
        if not wait:
            return None

        def answer():
            outcomes = self.topics.published("action.outcome", action=action)[heard:]
            return outcomes or self.topics.published("command.refused", id=event["id"])

        last = until(answer, "an answer on the outcomes topic")[-1]
        if last["type"] == "command.refused":
            raise Refused(last["data"])
        replayed = before is not None and last["data"]["attempt"] == before.attempt
        return ActionView(**self.get(f"/v1/actions/{action}") | last["data"] | {"replayed": replayed})

    def _look_when_published(self, action):
        """So that an earlier outcome on its way is not taken for the answer."""
        view = self.look(action)
        self.topics.outcome(action, attempt=view.attempt, status=view.status, outcome=view.outcome)
        return view


def log_values(ledger):
    """Every record of the events log, on either kind."""
    if ledger.kafka:
        return [record.value() for record in Topics(ledger).records("events")]
    with closing(sqlite3.connect(ledger.data / "log.db")) as log:
        batches = log.execute("SELECT records FROM batches ORDER BY partition, offset").fetchall()
    return [value for (records,) in batches for value in records.split(b"\n")]


def logged(ledger, type, **wanted):
    """The data of the log's events of this type that has these values."""
    events = (json.loads(value) for value in log_values(ledger) if value.startswith(b'{"specversion"'))
    return [event["data"] for event in events if event["type"] == type and wanted.items() <= event["data"].items()]
