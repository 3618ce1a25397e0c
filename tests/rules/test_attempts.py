"""When a key may go out again, and what its attempts add up to."""

import pytest

from counterfoil_events import commands as cmd
from counterfoil_events.advice import advice
from counterfoil_events.values import Outcome, overall
from tests.rules.world import POLICY, refused


@pytest.mark.parametrize(
    ("tool", "after", "calls"),
    [("look", "30d", 2), ("put", "29m", 2), ("put", "31m", 1), ("pay", "0s", 1)],
)
def test_only_a_read_or_an_idempotent_call_well_inside_its_window_goes_out_while_unknown(world, tool, after, calls):
    action = world.reply(world.propose(tool), "unknown")
    world.wait(after)
    assert len(world.sent(action)) == 1
    world.propose(tool)
    assert (len(world.sent(action)), len(world.asked(action))) == (calls, 2 - calls)


def test_the_window_counts_from_the_first_claim(world):
    for _ in range(2):
        action = world.reply(world.propose("put"), "unknown")
        world.wait("20m")
    world.propose("put")
    assert len(world.sent(action)) == 2


def test_a_resend_that_gets_its_turn_too_late_is_refused(world):
    action = world.reply(world.propose("put"), "unknown")
    world.queueing = True
    world.propose("put")
    world.queueing = False
    world.wait("31m")
    assert (action.phase, action.outcome, len(world.sent(action))) == ("refused", "unknown", 1)


def test_a_key_has_only_so_many_claims(world):
    for _ in range(2):
        action = world.reply(world.propose("pay"), "not_executed")
    with refused("attempts_exhausted"):
        world.propose("pay")
    assert [call.attempt for call in world.sent(action)] == [1, 2]


def test_a_later_failure_does_not_clear_an_earlier_unknown(world):
    world.reply(world.propose("put"), "unknown")
    action = world.reply(world.propose("put"), "not_executed")
    assert (action.attempt, action.phase, action.outcome) == (2, "unknown", "unknown")


@pytest.mark.parametrize(
    ("attempts", "outcome"),
    [
        ("", None),
        ("not_executed not_executed", "not_executed"),
        ("unknown not_executed", "unknown"),
        ("unknown executed not_executed", "executed"),
    ],
)
def test_the_outcome_is_drawn_from_all_attempts(attempts, outcome):
    assert overall([Outcome(word) for word in attempts.split()]) == outcome


def test_no_clock_releases_a_claim(world):
    action = world.propose("pay")
    world.wait("365d")
    assert (action.phase, action.outcome, len(world.sent(action))) == ("unknown", "unknown", 1)


@pytest.mark.parametrize(("began_after", "outcome"), [("29s", "unknown"), ("30s", "not_executed")])
def test_a_no_releases_only_if_its_query_began_after_the_settle_lag(world, began_after, outcome):
    action = world.reply(world.propose("pay"), "unknown")
    world.wait(began_after)
    question = world.ask(action)
    world.wait("5s")
    assert world.answer(action, "not_executed", question).outcome == outcome


def test_a_no_releases_nothing_if_a_claim_followed_its_query(world):
    action = world.reply(world.propose("put"), "unknown")
    world.wait("1m")
    question = world.ask(action)
    world.propose("put")
    assert world.answer(action, "not_executed", question).outcome == "unknown"


def released_while_its_sender_was_silent(world):
    action = world.propose("pay")
    world.wait("2m")
    world.wait("30s")
    assert world.answer(action, "not_executed").phase == "released"
    return action


def test_a_late_reply_that_contradicts_a_release_is_a_conflict_and_bars_attempts(world):
    action = world.reply(released_while_its_sender_was_silent(world), "executed")
    world.propose("pay")
    assert (action.outcome, action.conflict, len(world.sent(action))) == ("executed", True, 1)
    assert advice(action).startswith("Stop")


def test_a_late_reply_is_a_conflict_even_after_the_next_attempt_has_executed(world):
    action = released_while_its_sender_was_silent(world)
    world.reply(world.propose("pay"), "executed")
    assert world.reply(action, "executed", call=0).conflict


def test_a_reply_that_contradicts_a_query_is_a_conflict(world):
    action = world.reply(world.answer(world.propose("pay"), "executed"), "not_executed")
    assert (action.outcome, action.conflict) == ("executed", True)


def test_a_key_that_was_closed_unknown_never_runs_again(world):
    action = world.reply(world.propose("put"), "unknown")
    release = cmd.ReleaseAction(note="looked by hand", reason="checked_elsewhere", evidence="ticket 7")
    world.order(release, action.id, "admin")
    world.wait("1m")
    assert world.answer(action, "not_executed").outcome == "not_executed"
    world.propose("put")
    assert len(world.sent(action)) == 1


@pytest.mark.parametrize(
    ("end", "attempt"), [(cmd.RejectAction(), 1), (cmd.CancelAction(), 1), (cmd.CancelAction(on_disconnect=True), 2)]
)
def test_a_rejection_or_a_cancel_spends_the_key_and_a_disconnect_does_not(world, end, attempt):
    world.order(end, world.propose("mail").id, "lead")
    assert world.propose("mail").attempt == attempt


def test_a_callback_after_a_release_is_heard_and_bars_the_retry(world):
    action = world.reply(world.propose("pay"), "not_executed")
    assert not world.answer(action, "not_executed").ask_again
    assert world.answer(action, "executed").conflict
    assert len(world.sent(world.propose("pay"))) == 1


def test_a_no_that_came_too_early_is_asked_again_after_the_lag(world):
    action = world.answer(world.reply(world.propose("pay"), "unknown"), "not_executed")
    world.wait("29s")
    assert len(world.asked(action)) == 1
    world.wait("1s")
    assert len(world.asked(action)) == 2


def test_a_cancel_between_attempts_spends_the_key(world):
    action = world.reply(world.propose("pay"), "not_executed")
    world.order(cmd.CancelAction(), action.id, "agent")
    assert (world.propose("pay").phase, len(world.sent(action))) == ("withdrawn", 1)


def test_a_later_step_waits_while_an_unknown_one_is_sent_again(world):
    first = world.reply(world.propose("put", run="run"), "unknown")
    second = world.propose("pay", key="second", run="run")
    world.propose("put", run="run")
    world.wait("0s")
    assert (len(world.sent(first)), world.sent(second)) == (2, [])
    world.reply(first, "executed")
    world.wait("0s")
    assert world.sent(second)


def test_a_call_is_stopped_as_its_own_policy_said(world):
    def stopping_at(path):
        return POLICY.replace("max_attempts = 2", f'abortable = "yes"\ncancel = "POST http://127.0.0.1/{path}"')

    world.administer(cmd.ApplyPolicy(toml=stopping_at("then")))
    action = world.propose("pay")
    world.administer(cmd.ApplyPolicy(toml=stopping_at("now")))
    world.order(cmd.CancelAction(), action.id, "agent")
    assert world.effects[-1].tool.cancel.endswith("/then")


def test_a_call_that_was_cancelled_and_did_not_land_is_not_advised_to_go_again(world):
    action = world.order(cmd.CancelAction(), world.propose("pay").id, "admin")
    assert advice(world.reply(action, "not_executed")).startswith("Stop: this was cancelled")


def test_a_released_action_is_not_asked_about_by_a_query_that_could_find_its_twin(world):
    world.administer(cmd.ApplyPolicy(toml=POLICY.replace("/{id}", "/{payload.amount}")))
    action = world.reply(world.propose("pay"), "not_executed")
    assert world.asked(world.order(cmd.ReconcileAction(), action.id, "admin")) == []
