"""Who may undo, and what the compensation is told."""

import pytest

from counterfoil_events import commands as cmd
from tests.rules.world import POLICY, refused

UNDOING = POLICY.replace("[roles.judge]", '[roles.undoer]\nundoes = ["pay"]\n[roles.judge]')


@pytest.fixture(autouse=True)
def undoers(world):
    world.administer(cmd.ApplyPolicy(toml=UNDOING))
    for name in "lead", "agent":
        world.administer(cmd.GrantRole(actor=name, role="undoer"))


def undo(world, action, by="lead"):
    return world.order(cmd.UndoAction(), action.id, by)


def paid(world, **more):
    return world.reply(world.propose("pay", **more), "executed")


def test_only_an_executed_action_can_be_undone(world):
    with refused("not_executed"):
        undo(world, world.reply(world.propose("pay"), "unknown"))


def test_an_undo_that_no_person_asked_for_takes_the_route_of_its_class(world):
    compensation = undo(world, paid(world), by="agent")
    assert (compensation.phase, compensation.code) == ("pending", "irreversible")


def test_a_compensation_has_no_twins(world):
    twins = paid(world), paid(world, key="second", repeat=True)
    assert [undo(world, each).phase for each in twins] == ["in_flight", "in_flight"]


def test_having_the_compensations_tool_shows_nobody_an_undo_that_the_ledger_sends(world):
    compensation = undo(world, paid(world))
    with refused("not_found"):
        world.order(cmd.InspectAction(), compensation.id, "other")


def test_the_prior_state_is_kept_for_a_compensation_that_needs_it(world):
    reading = UNDOING.replace("max_attempts = 2", 'precondition = "GET http://127.0.0.1/balance"')
    world.administer(cmd.ApplyPolicy(toml=reading.replace("[tools.mail]", '[tools.mail]\njson = "{prior.balance}"')))
    world.propose("pay")
    assert world.effects[-1].keep_prior
