"""A cancel is confirmed only by the tool, and says nothing of the outcome."""

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from tests.support.ledgers import with_trial_role


def confirmation(scene, operation):
    layer = scene.admin.evidence(operation.id)["confirmation"]
    return layer["state"], layer["reading"]


def test_b5_a_tool_that_finished_first_is_not_confirmed(scene):
    credit = scene.in_flight(scene.credit("credit"), hold="after")
    scene.agent.do("cancel", credit.id, wait=0)
    until(lambda: credit.cancels)
    credit.proceed()

    assert scene.agent.follow(credit.id).outcome == "executed"
    assert confirmation(scene, credit) == ("unknown", "abandoned")
    assert "finished" in scene.admin.evidence(credit.id)["confirmation"]["reason"]
    assert str(credit) == "1 call, 1 effect"


def test_b5_a_tool_that_never_returns_is_not_confirmed(scene):
    credit = with_trial_role(scene).in_flight(scene.credit("credit", tool="hasty_credit"), hangs=True)
    cancelled = scene.agent.do("cancel", credit.id)
    until(lambda: credit.cancels)

    assert cancelled.outcome == "unknown"
    assert confirmation(scene, credit) == ("unknown", "abandoned")
    assert (str(credit), len(credit.cancels)) == ("1 call, no effect", 1)
    credit.proceed()


def test_b5_a_tool_that_failed_by_chance_is_not_confirmed(scene):
    credit = scene.in_flight(scene.credit("credit"), hold="after", reply=Reply(500))
    scene.agent.do("cancel", credit.id, wait=0)
    until(lambda: credit.cancels)
    credit.proceed()

    assert scene.agent.follow(credit.id, to="rest").outcome == "unknown"
    assert confirmation(scene, credit) == ("unknown", "abandoned")
    assert str(credit) == "1 call, 1 effect"


def test_c19_a_retry_after_an_admins_cancel_waits_for_a_person(scene):
    credit = scene.in_flight(scene.credit("credit"))
    scene.admin.do("cancel", credit.id)
    scene.admin.do("reconcile", credit.id)
    assert scene.admin.follow(credit.id).status == "released"
    assert confirmation(scene, credit) == ("confirmed", "aborted")

    retry = scene.agent.propose(scene.credit("credit"))
    assert (retry.status, retry.attempt) == ("pending", 2)
    assert (len(credit.calls), credit.effects) == (1, [])

    assert scene.lead.approve(retry).status == "settled"
    assert (len(credit.calls), len(credit.effects)) == (2, 1)


def test_a_cancel_before_the_claim_spends_the_key(scene):
    waiting = scene.agent.propose(scene.email("email"))
    assert scene.agent.do("cancel", waiting.id).status == "withdrawn"
    assert scene.agent.propose(scene.email("email")).status == "withdrawn"
    assert not scene.operation("email").calls


def test_revoking_can_also_ask_the_calls_in_flight_to_stop(scene):
    credit = scene.in_flight(scene.credit("credit"))
    revocation = {"actor": scene.agent.name, "role": "support", "cancel_in_flight": True}
    [listed] = scene.admin.post("/v1/revocations", revocation)["in_flight"]
    scene.admin.follow(credit.id, to="rest")

    assert listed["id"] == credit.id
    assert confirmation(scene, credit) == ("confirmed", "aborted")
    assert (len(credit.cancels), credit.effects) == (1, [])


def test_b5_a_tool_that_had_failed_before_the_cancel_is_not_confirmed(scene):
    credit = scene.operation("credit", fail=Reply(500))
    scene.agent.propose(scene.credit("credit"))
    scene.agent.do("cancel", credit.id)

    assert len(credit.cancels) == 1
    assert confirmation(scene, credit) == ("unknown", "abandoned")
    assert "already failed" in scene.admin.evidence(credit.id)["confirmation"]["reason"]


def test_a_tool_that_cannot_stop_and_then_replies_is_confirmed_and_abandoned(scene):
    update = scene.in_flight(scene.update("update"))
    scene.agent.do("cancel", update.id)
    update.proceed()

    assert scene.agent.follow(update.id).outcome == "executed"
    assert confirmation(scene, update) == ("confirmed", "abandoned")
