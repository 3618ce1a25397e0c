"""Commands that agents publish to Kafka themselves."""

import json
import subprocess
import sys
import time

import pytest

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from counterfoil_events.identity import partition_of
from tests.support.ledgers import on_kafka, on_own_kafka
from tests.support.topics import Topics, command, logged, signature

CANCEL = "action.cancel-requested"
OUTCOME_FIELDS = "action key attempt sequence principal tool target status outcome disposition reference"
OUTCOME_FIELDS += " compensates conflict advice"
GARBLING = """
import asyncio, sys, aiokafka

class Garbled(str):
    def encode(self, *_):
        return bytes([255, 254])

async def write(servers, topic, partition):
    async with aiokafka.AIOKafkaProducer(bootstrap_servers=servers, linger_ms=50) as producer:
        for headers in [], [(Garbled("name"), b"")], []:
            await producer.send(topic, b"{}", partition=int(partition), headers=headers)

asyncio.run(write(*sys.argv[1:]))
"""


def signed(token, value):
    return value, signature(token, value)


BAD_RECORDS = {
    "not-json": lambda token, value: signed(token, value[:-9]),
    "not-an-object": lambda token, value: signed(token, b"[%b]" % value),
    "not-utf-8": lambda token, value: signed(token, b"\xff\xfe" + value),
    "duplicate-key": lambda token, value: signed(token, value.replace(b'"amount"', b'"amount": 1, "amount"')),
    "oversized": lambda token, value: signed(token, value.replace(b"acct", b"a" * 2_000_000)),
    "unsigned": lambda token, value: (value, []),
    "wrongly-signed": lambda token, value: signed("not the token", value),
    "null-value": lambda token, value: (None, signature(token, b"")),
    "null-header": lambda token, value: (value, [("signature", None)]),
    "non-utf-8-header": lambda token, value: (value, [("signature", b"\xff\xfe"), ("content-type", b"\xff")]),
}


def publish_then_wait(scene, topics, event, partition=0):
    """Publishes, and returns once a later command in the same partition has been answered."""
    topics.publish(scene.agent, event, partition=partition)
    later = scene.read(f"after {time.monotonic_ns()}")
    topics.publish(scene.agent, command(scene.agent, later), partition=partition)
    topics.outcome(scene.operation(later["key"]).id, status="settled")


@on_kafka
def test_a_publisher_learns_that_it_must_wait_and_then_what_happened(scene, topics):
    email = scene.operation("email")
    topics.publish(scene.agent, command(scene.agent, scene.email("email")))
    waiting = topics.outcome(email.id, status="pending")
    scene.lead.approve(scene.lead.look(email.id))
    ended = topics.outcome(email.id, outcome="executed")

    assert waiting["advice"].startswith("Wait")
    assert set(OUTCOME_FIELDS.split()) <= ended.keys()
    assert ended["sequence"] > waiting["sequence"]
    assert [ended["reference"]] == [effect.reference for effect in email.effects]


@on_kafka
@pytest.mark.parametrize("spoil", BAD_RECORDS.values(), ids=BAD_RECORDS)
def test_a_bad_record_is_recorded_and_never_blocks_the_next(scene, topics, spoil):
    refused_before = len(logged(scene.ledger, "command.refused"))
    value = json.dumps(command(scene.agent, scene.credit("bad", 5))).encode()
    topics.send(*spoil(scene.agent.token, value), partition=0)
    topics.publish(scene.agent, command(scene.agent, scene.credit("next")), partition=0)

    assert topics.outcome(scene.operation("next").id)["outcome"] == "executed"
    assert until(lambda: len(logged(scene.ledger, "command.refused")) - refused_before) == 1
    assert not scene.operation("bad").calls


@on_kafka
def test_a_command_delivered_again_starts_no_second_attempt(scene, topics):
    credit, event = scene.operation("credit", fail=Reply(429)), command(scene.agent, scene.credit("credit"))
    topics.publish(scene.agent, event, partition=0)
    topics.outcome(credit.id, status="released")
    credit.fail = None
    for partition in 0, 1:
        publish_then_wait(scene, topics, event, partition)

    assert scene.agent.look(credit.id).attempt == 1
    assert str(credit) == "1 call, no effect"


@on_kafka
def test_a_publishers_clock_expires_nothing(scene, topics):
    topics.publish(scene.agent, command(scene.agent, scene.credit("credit")), timestamp=1)
    assert topics.outcome(scene.operation("credit").id)["status"] == "settled"


@on_kafka
def test_a_proposal_that_waited_in_the_topic_over_an_hour_expires_unrun(scene, topics):
    credit, two_hours_ago = scene.operation("credit"), int(time.time() - 7200) * 1000
    topics.configure("commands", "message.timestamp.type", "CreateTime")
    until(lambda: topics.send(b"", timestamp=1).timestamp()[1] == 1)
    topics.publish(scene.agent, command(scene.agent, scene.credit("credit")), timestamp=two_hours_ago)
    topics.configure("commands", "message.timestamp.type", "LogAppendTime")
    until(lambda: topics.send(b"", timestamp=1).timestamp()[1] > 1)
    assert (topics.outcome(credit.id)["status"], credit.calls) == ("expired", [])
    assert credit.id.encode() in [record.key() for record in topics.records("outcomes")]


@on_kafka
def test_a_published_cancel_stops_a_call_in_flight(scene, topics):
    credit = scene.in_flight(scene.credit("credit"))
    topics.publish(scene.agent, command(scene.agent, {"key": "credit"}, CANCEL))
    scene.agent.follow(credit.id, to="rest")

    layer = scene.agent.evidence(credit.id)["confirmation"]
    assert (layer["state"], layer["reading"], layer["requested_by"]) == ("confirmed", "aborted", scene.agent.name)
    assert (len(credit.cancels), credit.effects) == (1, [])


@on_kafka
def test_a_cancel_that_overtakes_its_proposal_withdraws_it(scene, topics):
    publish_then_wait(scene, topics, command(scene.agent, {"key": "credit"}, CANCEL))
    publish_then_wait(scene, topics, command(scene.agent, scene.credit("credit")))
    credit = scene.operation("credit")
    assert (topics.outcome(credit.id, tool="issue_credit")["status"], credit.calls) == ("withdrawn", [])


@on_kafka
@pytest.mark.parametrize("in_name_of", ["agent", "lead"])
def test_c12_an_approval_that_an_agent_publishes_is_refused_and_recorded(scene, topics, in_name_of):
    waiting = scene.agent.propose(scene.email("email"))
    data = {"key": "email", "digest": waiting.digest}
    approval = command(getattr(scene, in_name_of), data, "action.approved", subject=waiting.id)
    topics.publish(scene.agent, approval)

    assert until(lambda: logged(scene.ledger, "command.refused", id=approval["id"]))
    assert (scene.agent.look(waiting.id).status, scene.operation("email").calls) == ("pending", [])


@on_kafka
def test_c12_a_proposal_in_another_actors_name_is_refused_and_recorded(scene, topics):
    proposal = command(scene.agent, scene.credit("credit"))
    topics.publish(scene.add("stranger", "agent"), proposal)

    assert topics.refusal(proposal)["code"] == "unauthenticated"
    assert logged(scene.ledger, "command.refused", id=proposal["id"])
    assert not scene.operation("credit").calls


@on_own_kafka
def test_a_header_whose_name_is_not_utf_8_stops_no_partition(own_scene):
    scene, topics = own_scene, Topics(own_scene.ledger)
    credit = scene.operation("credit")
    home = partition_of(credit.id, logged(scene.ledger, "ledger.created")[0]["partitions"])
    for topic, number in ("commands", 0), ("events", home):
        where = scene.ledger.kafka, f"{scene.ledger.prefix}.{topic}", str(number)
        subprocess.run([sys.executable, "-c", GARBLING, *where], env={"AIOKAFKA_NO_EXTENSIONS": "1"}, check=True)
    topics.publish(scene.agent, command(scene.agent, scene.credit("credit")), partition=0)
    assert topics.outcome(credit.id)["outcome"] == "executed"


@on_kafka
def test_a_projector_that_cannot_publish_says_why_and_goes_on_once_it_can(scene, topics):
    def says(words):
        return f"the outcomes projector {words}" in scene.ledger.output.read_text()[before:]

    before = len(scene.ledger.output.read_text())
    topics.configure("outcomes", "max.message.bytes", "100")
    try:
        until(lambda: scene.agent.propose(scene.read(str(time.time_ns()))) and says("is waiting"))
        credit = scene.agent.propose(scene.credit("credit"))
        assert "MessageSizeTooLarge" in scene.ledger.output.read_text()[before:]
    finally:
        topics.configure("outcomes", "max.message.bytes", str(5 * 2**20))
    assert topics.outcome(credit.id)["status"] == "settled"
    until(lambda: says("goes on"))
