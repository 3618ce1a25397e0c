"""Commands that are sent twice, and callers who go away."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from tests.support.ledgers import refused


def once(actor, path, body, id="one"):
    return actor.request("POST", path, {"command-id": id}, json=body)


def waiting(scene, proposal, query):
    """A connection that has sent the proposal and reads no answer."""
    connection = HTTPConnection("127.0.0.1", scene.ledger.port)
    headers = {"authorization": f"Bearer {scene.agent.token}"}
    connection.request("POST", f"/v1/actions?{query}", json.dumps(proposal), headers)
    return closing(connection)


def test_a_command_id_starts_no_second_attempt_and_a_new_one_does(scene):
    credit = scene.operation("credit", fail=Reply(429))
    attempts = [once(scene.agent, "/v1/actions", scene.credit("credit"), id)["attempt"] for id in ("a", "a", "b")]
    assert (attempts, len(credit.calls)) == ([1, 1, 2], 2)


def test_a_command_id_is_its_senders_own_and_names_one_command(scene):
    first = once(scene.agent, "/v1/actions", scene.read("read"))
    assert once(scene.add("other", "agent", "support"), "/v1/actions", scene.read("read"))["id"] != first["id"]
    with refused("command_id_reused"):
        once(scene.agent, "/v1/actions", scene.read("another"))


def test_a_grant_that_is_sent_again_does_not_undo_a_revocation(scene):
    grant = {"actor": scene.agent.name, "role": "trial"}
    once(scene.admin, "/v1/grants", grant)
    scene.admin.post("/v1/revocations", grant)
    once(scene.admin, "/v1/grants", grant)
    assert scene.agent.get("/v1/me")["roles"] == ["support"]


def test_a_former_admin_gets_no_report_by_sending_a_revocation_again(scene):
    former, grant = scene.add("former", "person", "admin"), {"actor": scene.agent.name, "role": "support"}
    once(former, "/v1/revocations", grant)
    scene.admin.post("/v1/revocations", {"actor": former.name, "role": "admin"})
    with refused("forbidden"):
        once(former, "/v1/revocations", grant)


def test_a_former_approver_sees_nothing_by_sending_an_approval_again(scene):
    action = scene.agent.propose(scene.email("email"))
    approval = f"/v1/actions/{action.id}/approve", {"digest": action.digest}
    once(scene.lead, *approval)
    scene.admin.post("/v1/revocations", {"actor": scene.lead.name, "role": "lead"})
    with refused("not_found"):
        once(scene.lead, *approval)


@pytest.mark.parametrize("asked", [True, False])
def test_a_dropped_connection_cancels_only_what_asked_for_that(scene, asked):
    credit = scene.operation("credit", hold="before")
    with waiting(scene, scene.credit("credit"), f"cancel_on_disconnect={asked}"):
        credit.wait_until_held()
    if asked:
        until(lambda: credit.cancels, "the shop to be asked to stop")
    else:
        assert scene.agent.look(credit.id).cancel is None
        credit.proceed()
    ended = scene.agent.follow(credit.id, to="rest")
    assert (ended.cancel, len(credit.effects)) == (("confirmed", 0) if asked else (None, 1))


def test_an_answer_that_was_delivered_cancels_nothing(scene):
    action = scene.agent.post("/v1/actions", scene.email("email"), cancel_on_disconnect=True)
    assert scene.lead.approve(scene.lead.look(action["id"])).outcome == "executed"


def test_a_mismatch_whose_caller_goes_away_leaves_the_first_action_untouched(scene):
    """The drop must race the refusal, so it is tried at several moments."""
    action = scene.agent.propose(scene.email("email"))
    for tries in range(20):
        with waiting(scene, scene.email("email", "Another text."), "cancel_on_disconnect=true"):
            time.sleep(tries / 5000)
    with refused("fingerprint_mismatch"):
        scene.agent.propose(scene.email("email", "Another text."))
    assert scene.agent.look(action.id).status == "pending"
