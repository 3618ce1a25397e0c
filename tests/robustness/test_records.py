"""What anyone publishes to the commands topic is obeyed or refused, and its partition goes on."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.demo.process import until
from counterfoil.keys import Keys, sign
from counterfoil.ledger import wire
from counterfoil.ledger.post import SIGNATURE
from counterfoil_events.authority import Actor, Authority
from counterfoil_events.commands import RefuseCommand
from counterfoil_events.identity import action_id
from counterfoil_events.proposal import LONG_FORM, Proposal
from tests.robustness.cast import KINDS, Cast
from tests.robustness.examples import TEXTS, VALUES, seeded
from tests.support.ledgers import on_kafka
from tests.support.topics import Topics, command, signature

ODD = VALUES | st.sampled_from([2**64, float("nan"), "\ud800", "a" * 600, [{"record": "a", "version": 1}]])
FIELDS = st.dictionaries(st.sampled_from([*Proposal.model_fields, *sorted(LONG_FORM)]), ODD, max_size=2)
ENVELOPES = st.just({}) | st.dictionaries(st.sampled_from(["type", "source", "id", "data", "time"]), ODD, max_size=1)
HEADERS = st.lists(st.tuples(st.sampled_from(["signature", SIGNATURE, "traceparent"]), st.none() | st.binary()))


@st.composite
def commands(draw, source):
    """Most are nearly right."""
    kind = draw(st.sampled_from(list(wire.PUBLISHABLE)))
    data = {"key": f"key {draw(TEXTS)}"}
    if kind == "action.proposed":
        data |= {"tool": draw(st.sampled_from(["read_account", "issue_credit"])), "payload": {"account": draw(VALUES)}}
    event = {"type": kind, "source": source, "id": str(draw(st.uuids())), "data": data | draw(st.just({}) | FIELDS)}
    value = json.dumps(event | draw(ENVELOPES)).encode()
    if draw(st.integers(0, 4)) == 4:
        at = draw(st.integers(0, len(value)))
        return value[:at] + draw(st.binary(max_size=3)) + value[at + 1 :]
    return value


KEYS, AUTHORITY = Keys("secret", "ledger"), Authority(actors={"agent": Actor("agent", "agent", 1, {})})


@seeded(150)
@given(commands("agent") | st.binary(), st.sampled_from([KEYS.token("agent", 1), KEYS.token("agent", 2)]))
def test_a_record_is_its_signers_command_or_a_refusal_and_either_can_be_forwarded(value, token):
    at = datetime.now(UTC)
    request = wire.published(value, sign(token.encode(), value), at, KEYS, AUTHORITY)
    if not isinstance(request.command, RefuseCommand):
        assert (request.caller.name, token) == ("agent", KEYS.token("agent", 1))
    forwarded, _ = wire.unpack(wire.pack(request, 1), at)
    assert (forwarded.command, forwarded.caller) == (request.command, request.caller)


@pytest.fixture
def topics(scene):
    return Topics(scene.ledger)


@on_kafka
def test_only_a_principal_and_its_agent_can_publish_in_its_name(scene, topics):
    cast, sent = Cast(scene), []
    cast.withdraw()
    for kind in KINDS:
        actor = cast.proposer if kind == "nobody" else getattr(cast, kind)
        for type in wire.PUBLISHABLE:
            proposal = cast.proposal(amount=500)
            data = proposal if type == "action.proposed" else {name: proposal[name] for name in ("key", "on_behalf_of")}
            if data is not proposal:
                cast.proposer.propose(proposal)
            value = json.dumps(event := command(actor, data, type)).encode()
            topics.send(value, [] if kind == "nobody" else signature(actor.token, value), key=actor.name)
            sent.append((kind, type, event["id"], action_id(cast.principal.name, proposal["key"])))

    def refusals():
        codes = {each["data"].get("id"): each["data"]["code"] for each in topics.published("command.refused")}
        found = {(kind, type): codes[id] for kind, type, id, _ in sent if id in codes}
        return found if len(found) >= len(expected) else None

    expected = {
        (kind, type): "unauthenticated" if kind in ("nobody", "withdrawn") else "not_delegated"
        for kind, type, _, _ in sent
        if kind not in ("proposer", "principal")
    }
    assert until(refusals, "every refusal") == expected
    for kind, type, _, action in sent:
        if (kind, type) not in expected:
            topics.outcome(action, status="pending" if type == "action.proposed" else "withdrawn")
    statuses = {item["id"]: item["status"] for item in cast.principal.get("/v1/actions")["items"]}
    for kind, type, _, action in sent:
        if (kind, type) in expected:
            assert statuses.get(action) == (None if type == "action.proposed" else "pending"), (kind, type)


@on_kafka
def test_no_record_breaks_the_ledger_or_stops_its_partition(scene, topics):
    agent, printed = scene.agent, len(scene.ledger.output.read_text())
    partition = topics.publish(agent, command(agent, scene.read("before"))).partition()

    @seeded(40, shrink=False)
    @given(commands(agent.name) | st.none() | st.binary(), st.just(()) | HEADERS, st.just(0) | st.integers(1, 2**40))
    def publish(value, headers, time):
        topics.send(value, [*signature(agent.token, value or b""), *headers], partition=partition, timestamp=time)

    publish()
    topics.publish(agent, command(agent, scene.credit("after")), partition=partition)
    assert topics.outcome(action_id(agent.name, "after"), outcome="executed")
    assert not topics.published("command.refused", code="internal")
    assert "Traceback" not in scene.ledger.output.read_text()[printed:]
