"""Silence is never evidence: only the target's clear and final word ends an unknown."""

import pytest

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from tests.support.ledgers import on_kafka, refused, with_trial_role
from tests.support.topics import logged

NOTE = "Looked at the shop's books."
STRANGE_ANSWERS = {
    "time-out": ("hasty_credit", "silence"),
    "refused-connection": ("unanswerable_credit", None),
    "404": ("issue_credit", Reply(404, {"status": "not_executed"})),
    "500": ("issue_credit", Reply(500, {"status": "executed"})),
    "redirect": ("issue_credit", Reply(307, location="?again")),
    "html": ("issue_credit", Reply(200, b"<html><body>executed</body></html>")),
    "done": ("issue_credit", Reply(200, {"status": "done"})),
}


def lost(scene, tool="issue_credit", **trouble):
    """A credit that landed, and whose reply did not come."""
    credit = with_trial_role(scene).operation("credit", cut="after", **trouble)
    assert scene.agent.propose(scene.credit("credit", tool=tool)).outcome == "unknown"
    return credit


def timed_out(scene, **trouble):
    """A credit that the shop still holds, before its effect, when the time-out has passed."""
    credit = with_trial_role(scene).in_flight(scene.credit("credit", tool="hasty_credit"), **trouble)
    assert scene.agent.follow(credit.id, to="rest").outcome == "unknown"
    return credit


@pytest.mark.parametrize(("tool", "answer"), STRANGE_ANSWERS.values(), ids=STRANGE_ANSWERS)
def test_b6_a_strange_answer_is_unknown_after_one_get(scene, tool, answer):
    credit = lost(scene, tool, answer=answer)
    since = len(scene.shop.requests)
    asked = scene.agent.do("reconcile", credit.id)

    assert (asked.status, asked.outcome) == ("claimed", "unknown")
    [query] = scene.agent.evidence(credit.id)["reconciliation"]["queries"]
    assert (query["answer"], query["asked_by"]) == ("unknown", scene.agent.name)
    assert query["reason"]
    received = [(request.method, request.path, request.body) for request in scene.shop.requests[since:]]
    assert received == ([("GET", f"/operations/{credit.id}", {})] if answer else [])


@pytest.mark.parametrize(
    ("note", "reason", "code"),
    [
        pytest.param("n" * 7, "target_unanswerable", "invalid", id="note-of-7"),
        pytest.param("n" * 501, "target_unanswerable", "invalid", id="note-of-501"),
        pytest.param(NOTE, "no_status_query", "reason_unsupported", id="the-tool-has-a-query"),
        pytest.param(NOTE, "checked_elsewhere", "reason_unsupported", id="no-evidence"),
    ],
)
def test_b7_a_release_needs_a_note_and_a_reason_that_the_record_supports(scene, note, reason, code):
    credit = lost(scene, answer=Reply(500))
    scene.admin.do("reconcile", credit.id)
    with refused(code):
        scene.admin.do("release", credit.id, note=note, reason=reason)
    assert scene.admin.look(credit.id).disposition is None

    closed = scene.admin.do("release", credit.id, note="n" * 8, reason="target_unanswerable")
    assert (closed.disposition, closed.status, closed.outcome) == ("closed_unknown", "claimed", "unknown")


def test_b7_a_target_that_was_never_asked_is_not_unanswerable(scene):
    with refused("reason_unsupported"):
        scene.admin.do("release", lost(scene).id, note=NOTE, reason="target_unanswerable")


def test_b7_only_an_admin_releases_and_never_a_call_in_flight(scene):
    credit = scene.in_flight(scene.credit("credit"))
    release = {"note": NOTE, "reason": "checked_elsewhere", "evidence": "ticket-1"}
    with refused("forbidden"):
        scene.lead.do("release", credit.id, **release)
    with refused("in_flight"):
        scene.admin.do("release", credit.id, **release)
    credit.proceed()


def test_c2_a_slow_tool_is_called_once_and_its_late_reply_settles_it(scene):
    credit = timed_out(scene)
    second_worker = scene.agent.propose(scene.credit("credit", tool="hasty_credit"))
    assert (second_worker.outcome, second_worker.replayed) == ("unknown", True)

    credit.proceed()
    assert scene.agent.follow(credit.id).outcome == "executed"
    assert (len(credit.calls), len(credit.effects)) == (1, 1)


def test_c9_an_early_no_releases_nothing_though_the_connection_is_closed(scene):
    credit = with_trial_role(scene).in_flight(scene.credit("credit", tool="hasty_credit"), cut="before")
    scene.agent.follow(credit.id, to="rest")
    early = scene.agent.do("reconcile", credit.id)
    assert (early.status, early.outcome, early.in_flight) == ("claimed", "unknown", False)

    credit.proceed()
    until(lambda: credit.effects)
    assert scene.agent.do("reconcile", credit.id).outcome == "executed"
    layer = scene.agent.evidence(credit.id)["reconciliation"]
    assert [query["answer"] for query in layer["queries"]] == ["not_executed", "executed"]
    assert (layer["conflict"], str(credit)) == (None, "1 call, 1 effect, 2 queries")


def test_c9_c18_a_no_after_the_time_out_lets_no_retry_out_while_the_call_is_open(scene):
    credit = timed_out(scene)
    early = scene.agent.do("reconcile", credit.id)
    retry = scene.agent.propose(scene.credit("credit", tool="hasty_credit"))
    assert credit.queries
    assert (early.status, retry.status, retry.attempt) == ("claimed", "claimed", 1)

    credit.proceed()
    ended = scene.agent.follow(credit.id)
    assert (ended.outcome, ended.conflict) == ("executed", False)
    assert (len(credit.calls), len(credit.effects)) == (1, 1)


def call_back_three_times(scene):
    credit = lost(scene)
    for _ in range(3):
        assert scene.agent.do("reconcile", credit.id).outcome == "executed"
    return credit


def test_c17_three_callbacks_settle_once(scene):
    credit = call_back_three_times(scene)
    assert len(logged(scene.ledger, "action.settled", subject=credit.id)) == 1
    assert (len(credit.calls), len(credit.effects)) == (1, 1)


@on_kafka
def test_c17_three_callbacks_give_subscribers_one_outcome(scene, topics):
    credit = call_back_three_times(scene)
    topics.outcome(scene.agent.propose(scene.read("later in the same partition")).id)
    assert len(topics.published("action.outcome", action=credit.id, outcome="executed")) == 1


def test_the_ledger_asks_by_itself(scene):
    credit = with_trial_role(scene).operation("credit", cut="after")
    scene.agent.propose(scene.credit("credit", tool="watched_credit"))
    assert scene.agent.follow(credit.id).outcome == "executed"
    assert str(credit) == "1 call, 1 effect, 1 query"


def test_a_callback_about_a_released_action_is_answered_with_what_the_target_now_says(scene):
    credit = scene.operation("credit", fail=Reply(422), answer=Reply(200, {"status": "executed"}))
    assert scene.agent.propose(scene.credit("credit")).status == "released"

    assert scene.agent.do("reconcile", credit.id).conflict
    assert scene.agent.propose(scene.credit("credit")).replayed
    assert (len(credit.calls), len(credit.queries)) == (1, 1)
