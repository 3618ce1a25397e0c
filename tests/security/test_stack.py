"""The compose file's services on a broker with ACLs, and on PostgreSQL. This starts no container."""

import asyncio
import json
import os
from contextlib import closing
from unittest.mock import patch

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AclBindingFilter, AclOperation, AclPermissionType, ResourcePatternType, ResourceType
from faststream import FastStream

from counterfoil.auditing.source import reading
from counterfoil.cli.services import Role, cluster_of
from counterfoil.demo.actor import Actor
from counterfoil.demo.process import until
from counterfoil.errors import SetupError
from counterfoil.log import kafka, topics
from counterfoil.log.notes import Verifier
from counterfoil.log.port import LogUnavailable
from counterfoil.log.rights import Acl, grant
from counterfoil.log.subscriber import broker_for, running, subscribe
from tests.security.stack import Stack, run
from tests.support.topics import command, signature

pytestmark = [pytest.mark.xdist_group("secured"), pytest.mark.slow]


@pytest.fixture(scope="module")
def stack(shop, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.start({"SHOP_KEY": shop.key})
        yield stack


@pytest.fixture(scope="module")
def agent(stack, shop):
    admin = Actor(stack.http, "admin", (stack.folder / "ledger/data/admin.token").read_text().strip())
    admin.post("/v1/policy", {"toml": shop.policy()})
    return Actor(stack.http, **admin.post("/v1/actors", {"name": "secured-agent", "roles": ["support"]}))


def credit(key, amount):
    return {"key": key, "tool": "issue_credit", "payload": {"account": "a-1", "amount": amount}}


def publish(client, topic, value, headers=()):
    """The broker's error code, if any."""
    producer, errors = Producer(client), []
    producer.produce(topic, value, headers=list(headers), on_delivery=lambda error, _: errors.append(error))
    producer.flush(30)
    [error] = errors
    return error and error.code()


def cluster(env):
    with patch.dict(os.environ, env):
        return cluster_of(env["COUNTERFOIL_KAFKA"], "counterfoil")


async def open_log(source):
    async with reading(source) as (_, ledger):
        return ledger


async def first_record(source, topic, group=None):
    taken, broker = asyncio.Queue(), broker_for(source)

    async def take(records):
        taken.put_nowait(records[0])

    subscribe(broker, take, source.topic(topic), group_id=group, batch_timeout_ms=10)
    async with asyncio.timeout(30), running(FastStream(broker, logger=None)):
        return await taken.get()


def held(stack):
    anything = ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    return {
        (acl.principal, acl.restype.name.lower(), acl.name, acl.operation.name.title().replace("_", ""))
        for acl in stack.kafka_admin.describe_acls(AclBindingFilter(*anything)).result()
    }


def test_the_broker_holds_exactly_the_printed_rights(stack):
    printed = json.loads(run(["acls", "--json"], {}).stdout)
    assert {right for right in held(stack) if right[0] != "User:newcomer"} == {
        (acl["principal"], acl["resource"], acl["name"], each) for acl in printed for each in acl["operations"]
    }


def test_an_action_by_http_has_its_evidence_and_its_export(stack, agent, shop):
    action = agent.propose(credit("by-http", 5))

    assert [action.reference] == [effect.reference for effect in shop.operation(action.id).effects]
    assert agent.evidence(action.id)["action"]["outcome"] == "executed"
    until(lambda: action.id in [item["id"] for item in agent.get("/v1/actions", outcome="executed")["items"]])
    key = Verifier.parse((stack.folder / "ledger/data/checkpoint.pub").read_text())
    assert key.checkpoint(agent.get(f"/v1/actions/{action.id}/export")["checkpoint"]).size
    assert list(stack.folder.glob("**/layers/*.db")) == []


def test_an_action_by_kafka_reaches_a_subscriber_and_an_auditor(stack, agent, shop):
    value = json.dumps(command(agent, credit("by-kafka", 6))).encode()
    assert publish(stack.foreign("agent"), "counterfoil.commands", value, signature(agent.token, value)) is None

    settings = {"group.id": "subscriber", "auto.offset.reset": "earliest"}
    with closing(Consumer(stack.foreign("subscriber") | settings)) as consumer:
        consumer.subscribe(["counterfoil.outcomes"])
        while (outcome := json.loads(consumer.poll(30).value())["data"])["key"] != "by-kafka":
            pass
        consumer.commit(asynchronous=False)
    assert outcome["outcome"] == "executed"
    assert len(shop.operation(outcome["action"]).effects) == 1

    replay = run(["replay", "--action", "by-kafka", "--json"], stack.login("auditor"))
    assert replay.returncode == 0, replay.stderr
    assert outcome["reference"] in replay.stdout


@pytest.mark.parametrize("topic", ["events", "outcomes", "replies"])
def test_an_agent_can_write_no_other_topic(stack, topic):
    assert publish(stack.foreign("agent"), f"counterfoil.{topic}", b"{}") == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_an_agent_cannot_read_commands(stack):
    with closing(Consumer(stack.foreign("agent") | {"group.id": "agent", "enable.auto.commit": False})) as consumer:
        consumer.assign([TopicPartition("counterfoil.commands", 0, 0)])
        errors = (consumer.poll(30).error().code() for _ in range(5))
        assert KafkaError.TOPIC_AUTHORIZATION_FAILED in errors


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_each_client_works_over_tls_with_each_mechanism(stack, agent, mechanism):
    user, password = ("admin", stack.secrets["KAFKA_ADMIN_PASSWORD"]) if mechanism == "PLAIN" else ("auditor", None)
    source = cluster(stack.login(user, MECHANISM=mechanism, PASSWORD=password or stack.password))

    assert asyncio.run(open_log(source)).partitions == 5
    assert asyncio.run(first_record(source, "events")).offset == 0


def test_a_wrong_password_ends_a_service_with_one_line(stack):
    env = stack.environment("notary") | {"COUNTERFOIL_KAFKA_PASSWORD": "not-the-password", "COUNTERFOIL_PORT": "0"}
    ended = run(["serve", "notary"], env)
    [line] = (ended.stdout + ended.stderr).splitlines()
    assert ended.returncode == 1
    assert "refused the password of notary" in line
    assert "not-the-password" not in line


@pytest.mark.parametrize(
    ("user", "changes", "cause"),
    [
        ("auditor", {"PASSWORD": "wrong"}, "refused the password of auditor"),
        ("auditor", {"CA": ""}, "certificate that is not trusted: self.signed"),
        ("auditor", {"CA": "", "TLS": "off"}, "does not answer .* TLS and SASL"),
        ("agent", {}, "does not let agent read counterfoil.events"),
    ],
)
def test_a_refusal_names_its_cause(stack, user, changes, cause):
    with pytest.raises(SetupError, match=cause):
        asyncio.run(open_log(cluster(stack.login(user, **changes))))


def test_a_certificate_for_another_name_and_a_mechanism_not_offered_are_named(stack):
    renamed = stack.login("auditor") | {"COUNTERFOIL_KAFKA": f"localhost:{stack.ports['tls']}"}
    with pytest.raises(SetupError, match="not trusted: Hostname mismatch"):
        asyncio.run(open_log(cluster(renamed)))
    plain = stack.login("auditor", CA="", TLS="off", MECHANISM="PLAIN") | {"COUNTERFOIL_KAFKA": stack.host}
    with pytest.raises(SetupError, match="does not offer PLAIN"):
        asyncio.run(open_log(cluster(plain)))


def test_each_missing_right_is_named_until_it_is_granted(stack, agent, caplog):
    newcomer, admin = cluster(stack.login("newcomer")), cluster(stack.environment("acls"))

    async def allow(operation, *names, resource="topic"):
        await grant(admin, [Acl("", "User:newcomer", resource, f"counterfoil.{name}", [operation]) for name in names])
        until(lambda: ("User:newcomer", resource, f"counterfoil.{names[-1]}", operation) in held(stack))

    async def lacks(what, attempt):
        with pytest.raises((SetupError, LogUnavailable), match=f"does not let newcomer {what}"):
            await attempt

    async def story():
        await lacks("create counterfoil.", topics.prepare(newcomer, create_with=4))
        await lacks("describe counterfoil.commands, ", topics.prepare(newcomer, create_with=None))
        await allow("Describe", "events", "commands", "outcomes", "replies")
        await lacks("read counterfoil.events", topics.prepare(newcomer, create_with=None))
        await allow("Read", "events")
        await lacks("describe the configs of counterfoil.events", topics.prepare(newcomer, create_with=None))
        await lacks("read counterfoil.commands", first_record(newcomer, "commands", "counterfoil.new"))
        await allow("Read", "commands")
        await lacks("join the group counterfoil.new", first_record(newcomer, "commands", "counterfoil.new"))
        await allow("Read", "new", resource="group")
        assert await first_record(newcomer, "commands", "counterfoil.new")
        producer, reply = kafka.Producer(newcomer), ("counterfoil.replies", 0, [(None, b"", [])])
        for _ in range(2):
            await lacks("write counterfoil.replies", producer.send(*reply))
        await allow("Write", "replies")
        assert await producer.send(*reply) >= 0
        await producer.close()
        with pytest.raises(SetupError, match="would not add an ACL"):
            await grant(newcomer, [Acl("", "User:newcomer", "topic", "counterfoil.events", ["Write"])])

    asyncio.run(story())
    assert len([record for record in caplog.records if record.name == "counterfoil"]) == 1


def test_no_service_was_denied_anything_or_printed_a_secret(stack):
    outputs = "".join(stack.output(role) for role in Role)
    assert "ready" in outputs
    assert "does not let" not in outputs
    assert [name for name, secret in stack.secrets.items() if secret in outputs] == []
