"""The same operation under another key."""

import pytest


def test_a_twin_of_an_unknown_action_is_refused_and_prompts_its_reconciliation(world):
    first = world.reply(world.propose("pay"), "unknown")
    twin = world.propose("pay", key="second")
    assert (twin.code, twin.twin, world.sent(twin), len(world.asked(first))) == ("twin_unresolved", first.id, [], 1)


def test_a_repeat_of_an_open_action_runs_once_a_person_has_been_shown_the_first(world):
    first = world.propose("pay")
    twin = world.propose("pay", key="second", repeat=True)
    assert (twin.phase, twin.twin) == ("pending", first.id)
    assert world.sent(world.approve(twin))


@pytest.mark.parametrize(
    ("tool", "outcome", "after", "repeat", "phase"),
    [
        ("pay", "executed", "9m", None, "pending"),
        ("pay", "executed", "10m", None, "in_flight"),
        ("pay", "executed", "0s", True, "in_flight"),
        ("pay", "not_executed", "0s", None, "in_flight"),
        ("put", "executed", "0s", None, "in_flight"),
        ("look", "unknown", "0s", None, "in_flight"),
    ],
)
def test_only_a_recent_effect_that_is_hard_to_take_back_holds_its_twin(world, tool, outcome, after, repeat, phase):
    world.reply(world.propose(tool), outcome)
    world.wait(after)
    assert world.propose(tool, key="second", repeat=repeat).phase == phase


@pytest.mark.parametrize(
    ("other", "code"),
    [
        ({"payload": {"amount": 20.0}}, "twin_unresolved"),
        ({"target": "no template uses it"}, "twin_unresolved"),
        ({"payload": {"amount": 21}}, None),
        ({"by": "other"}, None),
    ],
)
def test_what_makes_a_twin(world, other, code):
    world.propose("pay")
    assert world.propose("pay", key="second", **other).code == code


@pytest.mark.parametrize(("order", "code"), [(7, "twin_unresolved"), (8, None)])
def test_twin_on_names_the_fields_that_count(world, order, code):
    world.propose("refund", {"order": {"id": 7}, "note": "damaged"})
    assert world.propose("refund", {"order": {"id": order}, "note": "broken"}, key="second").code == code


def test_a_record_counts_where_a_template_uses_it(world):
    codes = [world.propose("edit", key=key, preconditions=[{"record": key[0]}]).code for key in ("a1", "b1", "a2")]
    assert codes == ["reversible", "reversible", "twin_unresolved"]


def test_a_retry_is_a_twin_of_what_began_after_its_release(world):
    world.reply(world.propose("pay"), "not_executed")
    second = world.propose("pay", key="second")
    retry = world.propose("pay")
    assert (retry.code, retry.twin, len(world.sent(retry))) == ("twin_unresolved", second.id, 1)


def test_a_twin_is_looked_for_again_at_the_claim(world):
    first = world.reply(world.propose("pay"), "not_executed")
    world.queueing = True
    twin = world.propose("pay", key="second")
    world.answer(first, "executed")
    world.queueing = False
    world.wait("0s")
    assert (twin.phase, twin.twin, world.sent(twin)) == ("pending", first.id, [])
