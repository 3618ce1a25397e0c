"""An undo is made once and erases no later change. A run is its steps, and is never atomic."""

from counterfoil.demo.operation import Reply
from tests.support.ledgers import refused


def run_status(scene):
    return scene.agent.get("/v1/run", name="order")["status"]


def undo_run(scene):
    return scene.lead.post("/v1/run/undo", name="order", principal=scene.agent.name)


def test_a9_an_undo_restores_the_prior_state_exactly(scene):
    prior = {"name": "Café {id} ${SHOP_KEY}", "limits": [1, 2.5, None], "open": True}
    scene.record["value"] = prior
    scene.lead.do("undo", scene.agent.propose(scene.update("write")).id)
    assert scene.record == {"value": prior, "version": 3}


def test_c15_undoing_twice_undoes_once_whoever_asks(scene):
    credit = scene.agent.propose(scene.credit("credit"))
    first, second = (lead.do("undo", credit.id) for lead in (scene.lead, scene.add("other-lead", "person", "lead")))

    assert first.id == second.id
    assert scene.agent.look(credit.id).revoke_window == "corrected"
    assert [effect.body for effect in scene.undoing(credit.id).effects] == [{"credit": credit.reference}]


def test_c15_an_undo_keeps_someone_elses_later_edit(scene):
    write = scene.agent.propose(scene.update("write"))
    scene.record.update(value="edited", version=3)
    with refused("precondition_failed"):
        scene.lead.do("undo", write.id)

    assert scene.agent.look(write.id).revoke_window == "failed"
    assert scene.record == {"value": "edited", "version": 3}


def test_c15_an_undo_whose_reply_is_lost_is_unacknowledged_until_the_target_answers(scene):
    write = scene.agent.propose(scene.update("write"))
    undo = scene.undoing(write.id, cut="after")
    scene.lead.do("undo", write.id)
    assert scene.lead.evidence(write.id)["reconciliation"]["revoke_window"] == "unacknowledged"

    scene.lead.do("reconcile", undo.id)
    assert scene.agent.look(write.id).revoke_window == "undone"
    assert str(undo) == "1 call, 1 effect, 1 query"


def test_an_effect_can_be_undone_after_its_principal_was_revoked(scene):
    write = scene.agent.propose(scene.update("write"))
    scene.admin.post("/v1/revocations", {"actor": scene.agent.name, "role": "support"})
    scene.lead.do("undo", write.id)
    assert scene.record["value"] == "old"


def test_a6_the_landed_step_of_a_partial_run_can_be_undone(scene):
    two = scene.operation("two", fail=Reply(422))
    scene.agent.propose(scene.update("one", run="order"))
    scene.agent.propose(scene.credit("two", run="order"))
    assert run_status(scene) == "partial"

    undo_run(scene)
    assert (scene.record, two.effects) == ({"value": "old", "version": 3}, [])


def test_a_step_waits_behind_an_unknown_one_until_the_run_is_started_again(scene):
    steps = [scene.update("one", run="order"), scene.credit("two", run="order")]
    one, two = scene.operation("one", cut="after"), scene.operation("two")
    scene.agent.propose(steps[0])
    assert scene.agent.propose(steps[1], wait=0.3).status == "approved"
    assert (run_status(scene), two.calls) == ("unknown", [])

    assert [scene.agent.propose(step).outcome for step in steps] == ["executed", "executed"]
    assert (run_status(scene), str(one), str(two)) == ("done", "1 call, 1 effect, 1 query", "1 call, 1 effect")


def test_a_step_in_flight_blocks_nothing_and_one_that_waits_for_a_person_blocks_the_run(scene):
    one = scene.in_flight(scene.update("one", run="order"))
    assert scene.agent.propose(scene.credit("two", run="order")).outcome == "executed"
    one.proceed()
    scene.agent.follow(one.id)
    scene.agent.propose(scene.email("three", run="order"))
    assert run_status(scene) == "blocked"


def test_a_run_is_undone_in_reverse_order_and_lists_what_cannot_be(scene):
    write = scene.agent.propose(scene.update("write", run="order"))
    scene.approved(scene.email("email", run="order"))
    credit = scene.agent.propose(scene.credit("credit", run="order"))
    since = len(scene.shop.effects)
    undone = undo_run(scene)

    assert [effect.kind for effect in scene.shop.effects[since:]] == ["withdrawal", "update"]
    assert [each["compensates"] for each in undone["compensations"]] == [credit.id, write.id]
    assert [each["key"] for each in undone["not_undone"]] == ["email"]
    assert "undone" in scene.agent.propose(scene.update("write", run="order")).advice
    with refused("run_undone"):
        scene.agent.propose(scene.credit("further", 5, run="order"))
    assert not scene.operation("further").calls


def test_a_run_whose_only_step_was_turned_down_has_failed(scene):
    scene.operation("credit", fail=Reply(422))
    scene.agent.propose(scene.credit("credit", run="run"))
    assert scene.agent.get("/v1/run", name="run")["status"] == "failed"
