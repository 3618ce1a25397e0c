import json

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from counterfoil.ledger.shelf import DOUBTS_PER_PAGE
from tests.faults.test_forgetting import copy
from tests.scenarios.test_projectors import caught_up, stopped
from tests.support.ledgers import on_kafka, on_own_embedded, with_trial_role


def gaps(actor, **scope):
    """Once no layer is behind: the status, and each gap's key and kind."""

    def whole():
        found = actor.get("/v1/coverage", **scope)
        return all(gap["kind"] != "layer-behind" for gap in found["gaps"]) and found

    found = until(whole)
    return found["status"], {(gap["key"], gap["kind"]) for gap in found["gaps"]}


def test_each_gap_is_named_until_the_target_closes_it(scene):
    agent = with_trial_role(scene).agent
    agent.propose(scene.credit("fine", 1))
    agent.propose(scene.credit("waits", 80))
    assert gaps(agent) == ("complete", set())

    scene.operation("lost", cut="after")
    lost = agent.propose(scene.credit("lost", 2))
    scene.operation("mute", cut="after", answer=Reply(500))
    agent.do("reconcile", agent.propose(scene.credit("mute", 3)).id)
    scene.operation("early", fail=Reply(500))
    agent.do("reconcile", agent.propose(scene.credit("early", 4, tool="brief_credit")).id)
    scene.operation("mail", cut="after")
    mail = scene.approved(scene.email("mail"))
    scene.admin.do("release", mail.id, note="The shop cannot say.", reason="no_status_query")
    held = scene.in_flight(scene.credit("held", 5, run="order"))
    of_mail = {("mail", "target-status-unavailable"), ("mail", "closed-unknown")}
    lasting = {("mute", "unanswerable"), ("early", "answer-not-final"), *of_mail}
    assert gaps(agent) == ("partial", {("lost", "never-asked"), ("held", "in-flight"), *lasting})
    assert gaps(scene.admin, principal=agent.name, tool="send_email") == ("partial", of_mail)
    assert gaps(agent, run="order") == ("partial", {("held", "in-flight")})
    assert gaps(scene.add("stranger", "agent", "support"), principal=agent.name) == ("complete", set())

    held.proceed()
    agent.follow(held.id)
    agent.do("reconcile", lost.id)
    assert gaps(agent) == ("partial", lasting)


@on_kafka
def test_a_layer_that_is_behind_is_a_gap_even_with_no_action_in_doubt(scene):
    caught_up(scene)
    with stopped(scene.ledger, "confirmation"):
        scene.agent.propose(scene.credit("fine"))
        found = scene.agent.get("/v1/coverage")
    assert found["status"] == "unknown"
    assert "the confirmation layer has not caught up" in [gap["detail"] for gap in found["gaps"]]
    assert gaps(scene.agent) == ("complete", set())


@on_own_embedded
def test_a_settled_action_keeps_its_conflict_or_unconfirmed_cancel_across_a_restart(own_scene):
    scene, agent = own_scene, own_scene.agent
    agent.do("cancel", agent.propose(scene.credit("late")).id)
    scene.admin.post("/v1/grants", {"actor": agent.name, "role": "own"})
    own = agent.propose({"key": "both", "tool": "own_pay"}, wait=0)
    held = {"holder": "the holder's own secret"}
    agent.do("claim", own.id, attempt=1, **held)
    path = f"/v1/actions/{own.id}"
    agent.post(f"{path}/end", held | {"outcome": "not_executed"})
    agent.post(f"{path}/answer", {"question": agent.post(f"{path}/question"), "outcome": "executed", "reason": "seen"})
    expected = "partial", {("late", "cancel-unconfirmed"), ("both", "conflict")}
    assert gaps(agent) == expected
    scene.ledger.stop()
    scene.ledger.start()
    assert gaps(agent) == expected


@on_own_embedded
def test_a_log_that_came_back_shorter_stays_a_gap_after_it_is_resumed(own_scene, command, tmp_path):
    scene, ledger = own_scene, own_scene.ledger
    scene.agent.propose(scene.credit("kept"))
    copy(ledger.data / "log.db", tmp_path / "backup.db")
    scene.agent.propose(scene.credit("forgotten", 30))
    ledger.stop()
    copy(tmp_path / "backup.db", ledger.data / "log.db")
    ledger.start()
    assert gaps(scene.agent) == ("unknown", {(None, "log-shortened")})

    scene.admin.post("/v1/resumptions", {"note": "compared with the shop's books"})
    found = json.loads(command("coverage", "--json", "--data", ledger.data, exits=5).stdout)
    assert found["status"] == "unknown"
    assert "admin resumed it: compared with the shop's books" in found["gaps"][0]["detail"]
    shown = command("revoke", scene.agent.name, "support", "--data", ledger.data).stdout
    assert "may lack calls" in shown
    assert "No call was in flight" not in shown


@on_own_embedded
def test_more_doubts_than_one_page_holds_are_all_named(own_scene):
    scene = own_scene
    keys = [f"credit-{number}" for number in range(DOUBTS_PER_PAGE + 3)]
    for key in keys:
        scene.operation(key, fail=Reply(500))
        scene.agent.propose({"key": key, "tool": "issue_credit", "payload": {"account": key, "amount": 1}})
    assert gaps(scene.agent) == ("partial", {(key, "never-asked") for key in keys})
