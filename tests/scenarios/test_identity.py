"""A key names one operation of one principal, and a new key does not make the same operation new."""

import json

import pytest

from counterfoil_events.identity import action_id
from tests.support.ledgers import refused

FIRST = '{"amount": 10, "for": "café", "lines": [1, 2], "count": 1}'


def propose_text(scene, payload):
    payload = f'{{"account": "{scene.account}", {payload[1:]}'
    body = f'{{"key": "credit", "tool": "issue_credit", "payload": {payload}}}'
    return scene.agent.request("POST", "/v1/actions", content=body.encode())


def test_c1_the_same_charge_under_a_new_key_is_refused_naming_the_first(scene):
    first = scene.operation("first", cut="after")
    scene.agent.propose(scene.credit("first"))
    with refused("twin_unresolved") as twin:
        scene.agent.propose(scene.credit("second"))

    assert first.id in twin.value.problem["detail"]
    assert scene.agent.follow(first.id).outcome == "executed"
    assert (len(first.effects), scene.operation("second").calls) == (1, [])


def test_c1_a_twin_of_a_recent_charge_waits_unless_it_is_meant(scene):
    first = scene.agent.propose(scene.credit("first"))
    twin = scene.agent.propose(scene.credit("second"))
    assert (twin.status, twin.twin, scene.operation("second").calls) == ("pending", first.id, [])

    scene.agent.do("cancel", twin.id)
    scene.agent.propose(scene.credit("third", repeat=True))
    assert len(scene.operation("third").effects) == 1


def test_c8_proposing_five_times_makes_one_item_in_the_inbox(scene):
    answers = [scene.agent.propose(scene.email("email")) for _ in range(5)]
    scene.lead.evidence(answers[0].id)
    inbox = scene.lead.get("/v1/actions", status="pending", principal=scene.agent.name)["items"]

    assert [item["id"] for item in inbox] == [answers[0].id]
    assert all(answer.advice.startswith("Wait") for answer in answers)
    assert not scene.operation("email").calls


@pytest.mark.parametrize(
    "retry",
    [
        pytest.param('{"count": 1, "lines": [1, 2], "for": "café", "amount": 10}', id="reordered-keys"),
        pytest.param(FIRST.replace("10", "10.0"), id="10.0-for-10"),
        pytest.param(FIRST.replace("é", r"\u00e9"), id="escaped-accent"),
    ],
)
def test_c10_another_spelling_of_the_same_payload_is_replayed(scene, retry):
    first, again = propose_text(scene, FIRST), propose_text(scene, retry)
    assert (again["replayed"], again["receipt"]) == (True, first["receipt"])
    [call] = scene.operation("credit").calls
    assert call.body == {"account": scene.account} | json.loads(FIRST)


@pytest.mark.parametrize(
    ("retry", "field"),
    [
        pytest.param(FIRST.replace("[1, 2]", "[2, 1]"), "payload.lines", id="reordered-array"),
        pytest.param(FIRST.replace('"count": 1', '"count": true'), "payload.count", id="true-for-1"),
    ],
)
def test_c10_another_payload_is_a_mismatch_that_names_the_field(scene, retry, field):
    propose_text(scene, FIRST)
    with refused("fingerprint_mismatch") as mismatch:
        propose_text(scene, retry)
    assert field in mismatch.value.problem["detail"]
    assert str(scene.operation("credit")) == "1 call, 1 effect"


def test_the_long_form_is_the_same_proposal(scene):
    long_form = {
        "runId": "run-42",
        "stepId": "step-2",
        "actionId": "update_account",
        "classification": "reversible",
        "target": f"record:{scene.account}",
        "normalizedPayload": {"value": "new"},
        "preconditions": [{"recordId": scene.account, "version": 1}],
        "durableReceipt": {"operationKey": "run-42:step-2", "state": "proposed"},
        "compensation": {"actionId": "restore_account"},
        "unknownState": "unknown",
        "approvalBinding": None,
    }
    action = scene.agent.propose(long_form)
    assert (action.status, scene.record) == ("settled", {"value": "new", "version": 2})
    assert scene.agent.propose(scene.update("run-42:step-2", target=long_form["target"])).replayed

    [call] = scene.operation("run-42:step-2").calls
    assert (call.headers["idempotency-key"], call.headers["if-match"]) == (action.id, '"1"')


def test_an_agent_uses_a_persons_authority_only_while_it_is_delegated(scene):
    person, assistant = scene.add("clerk", "person", "support"), scene.add("assistant", "agent")

    def credit(key, amount):
        return assistant.propose(scene.credit(key, amount, on_behalf_of=person.name))

    with refused("not_delegated"):
        credit("before", 1)
    scene.admin.post("/v1/delegations", {"person": person.name, "agent": assistant.name})
    during = credit("during", 2)
    scene.admin.post("/v1/revocations", {"actor": person.name, "delegate": assistant.name})
    with refused("not_delegated"):
        credit("after", 3)

    request = person.evidence(during.id)["request"]
    assert (request["principal"], request["proposer"], request["role"]) == (person.name, assistant.name, "support")
    calls = [len(scene.shop.operation(action_id(person.name, key)).calls) for key in ("before", "during", "after")]
    assert calls == [0, 1, 0]


def test_to_a_stranger_an_action_looks_absent(scene):
    waiting = scene.agent.propose(scene.email("email"))
    stranger = scene.add("other-agent", "agent", "support")
    with refused("not_found"):
        stranger.look(waiting.id)
    with refused("not_found"):
        stranger.do("cancel", waiting.id)
    assert scene.agent.look(waiting.id).status == "pending"
