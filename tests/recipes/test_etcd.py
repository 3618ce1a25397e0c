import pytest

from tests.support.ledgers import refused
from tests.support.programs import need

pytestmark = pytest.mark.xdist_group("etcd")
PRIOR = "off & café=1+1 {id} ${HOME}\r\n"


@pytest.fixture(scope="module")
def cooked(cook):
    need("etcd", "a recipe runs against etcd 3.4, which is Debian's etcd-server")
    return cook("A reversible record", 2379)


def write(recipe, flag, value):
    return recipe.server.put(f"/v2/keys/flags/{flag}", data={"value": value}).json()["node"]["modifiedIndex"]


def read(recipe, flag):
    node = recipe.server.get(f"/v2/keys/flags/{flag}").json()["node"]
    return node["value"], node["modifiedIndex"]


def change(recipe, flag):
    """The page's proposal, for a new flag, and that flag's version."""
    version = write(recipe, flag, PRIOR)
    stated = [{"record": flag, "version": version}]
    return recipe.proposal | {"key": flag, "payload": {"value": flag}, "preconditions": stated}, version


def test_a_write_and_its_undo_land_once_though_both_replies_are_cut(recipe):
    (proposal, version), recipe.proxy.cut = change(recipe, "cut"), "after"
    action = recipe.agent.propose(proposal)
    assert action.outcome == "unknown"
    assert recipe.agent.do("reconcile", action.id).outcome == "executed"
    assert recipe.agent.propose(proposal).replayed
    assert read(recipe, "cut") == (f"{action.id} cut", version + 1)

    with refused("version_required"):
        recipe.lead.do("undo", action.id)
    undo = recipe.lead.do("undo", action.id, version=version + 1)
    assert undo.outcome == "unknown"
    assert recipe.lead.do("reconcile", undo.id).outcome == "executed"
    recipe.lead.do("undo", action.id)
    assert read(recipe, "cut") == (PRIOR, version + 2)
    assert (recipe.agent.look(action.id).revoke_window, recipe.proxy.writes) == ("undone", [200, 200])


def test_a_write_that_never_arrived_is_released_sent_again_and_undone(recipe):
    (proposal, version), recipe.proxy.cut = change(recipe, "lost"), "before"
    action = recipe.agent.propose(proposal)
    assert recipe.agent.do("reconcile", action.id).outcome == "not_executed"
    recipe.proxy.cut = None
    assert recipe.agent.propose(proposal).outcome == "executed"
    assert recipe.lead.do("undo", action.id).outcome == "executed"
    assert read(recipe, "lost") == (PRIOR, version + 2)


def test_an_undo_keeps_a_later_edit(recipe):
    action = recipe.agent.propose(change(recipe, "edited")[0])
    version = write(recipe, "edited", "theirs")
    with refused("precondition_failed"):
        recipe.lead.do("undo", action.id)
    assert read(recipe, "edited") == ("theirs", version)


def test_a_write_that_is_overwritten_before_the_query_stays_unknown(recipe):
    (proposal, _), recipe.proxy.cut = change(recipe, "overwritten"), "after"
    action = recipe.agent.propose(proposal)
    write(recipe, "overwritten", "theirs")
    assert recipe.agent.do("reconcile", action.id).outcome == "unknown"
