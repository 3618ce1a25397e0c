import pytest

pytestmark = pytest.mark.xdist_group("localstripe")


@pytest.fixture(scope="module")
def cooked(cook):
    return cook("A charge and its refund", 8420)


def order(recipe, card="4242424242424242", earlier=1):
    """The page's proposal, for a new customer who has charges that are not the ledger's."""
    details = {"number": card, "exp_month": 12, "exp_year": 2099, "cvc": "123"}
    token = recipe.server.post("/v1/tokens", json={"card": details}).json()["id"]
    customer = recipe.server.post("/v1/customers", json={"source": token}).json()["id"]
    for _ in range(earlier):
        recipe.server.post(
            "/v1/charges", json={"customer": customer, "amount": 1, "currency": "eur"}
        ).raise_for_status()
    return recipe.proposal | {"key": customer, "payload": recipe.proposal["payload"] | {"customer": customer}}


def charges(recipe, proposal):
    listed = recipe.server.get("/v1/charges", params={"customer": proposal["key"], "limit": 200}).json()["data"]
    return [charge for charge in listed if charge["amount"] == 2000]


def test_a_charge_and_its_refund_land_once_though_both_replies_are_cut(recipe):
    proposal, recipe.proxy.cut = order(recipe), "after"
    action = recipe.agent.propose(proposal)
    assert action.outcome == "unknown"
    assert recipe.agent.do("reconcile", action.id).outcome == "executed"
    replay = recipe.agent.propose(proposal)
    [charge] = charges(recipe, proposal)
    assert (replay.replayed, replay.reference, replay.receipt) == (True, charge["id"], charge)

    undo = recipe.lead.do("undo", action.id)
    assert (undo.outcome, recipe.agent.look(action.id).revoke_window) == ("unknown", "unacknowledged")
    assert recipe.lead.do("reconcile", undo.id).outcome == "executed"
    again = recipe.lead.do("undo", action.id)
    [refund] = recipe.server.get("/v1/refunds", params={"charge": charge["id"]}).json()["data"]
    assert (refund["id"], refund["amount"]) == (again.reference, 2000)
    assert (recipe.agent.look(action.id).revoke_window, recipe.proxy.writes) == ("corrected", [200, 200])


def test_a_charge_and_a_refund_that_never_arrived_are_released_and_sent_again(recipe):
    proposal, recipe.proxy.cut = order(recipe), "before"
    action = recipe.agent.propose(proposal)
    assert recipe.agent.do("reconcile", action.id).outcome == "not_executed"
    recipe.proxy.cut = None
    assert recipe.agent.propose(proposal).outcome == "executed"

    recipe.proxy.cut = "before"
    assert recipe.lead.do("reconcile", recipe.lead.do("undo", action.id).id).outcome == "not_executed"
    recipe.proxy.cut = None
    assert recipe.lead.do("undo", action.id).outcome == "executed"
    assert [charge["amount_refunded"] for charge in charges(recipe, proposal)] == [2000]


def test_a_declined_charge_is_listed_and_is_no_effect(recipe):
    proposal, recipe.proxy.cut = order(recipe, "4000000000000341", earlier=0), "after"
    assert recipe.agent.do("reconcile", recipe.agent.propose(proposal).id).outcome == "not_executed"
    assert [charge["status"] for charge in charges(recipe, proposal)] == ["failed"]


def test_a_charge_beyond_the_first_page_stays_unknown(recipe):
    proposal, recipe.proxy.cut = order(recipe, earlier=100), "after"
    assert recipe.agent.do("reconcile", recipe.agent.propose(proposal).id).outcome == "unknown"
    assert len(charges(recipe, proposal)) == 1
