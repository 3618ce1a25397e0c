import json

import pytest

from counterfoil.demo.operation import Reply
from counterfoil.demo.shop import Shop


@pytest.fixture
def sandbox(tmp_path):
    """The policy names a port where nothing listens, so only the sandbox can be reached."""
    with Shop() as shop:
        (tmp_path / "counterfoil.toml").write_text(shop.policy().replace(shop.url, "http://127.0.0.1:1"))
        yield shop


@pytest.fixture
def broken_claims(command, sandbox):
    def try_it(exits, tool="update_account"):
        payload = {"value": "new", "account": (account := sandbox.open_account()), "amount": 5}
        sample = {"tool": tool, "payload": payload, "preconditions": [{"record": account}]}
        arguments = "check", "--sample", "-", "--sandbox", sandbox.url, "--json"
        done = command(*arguments, stdin=json.dumps(sample), exits=exits, SHOP_KEY=sandbox.key)
        return {each["claim"]: each["holds"] for each in json.loads(done.stdout)["findings"] if not each["holds"]}

    return try_it


def test_it_explains_each_route_and_names_what_could_stay_unknown(command, sandbox):
    shown = command("check").stdout
    assert "Runs alone when payload.amount <= 50" in shown
    assert shown.strip().endswith("Could be left unknown for ever: withdraw_credit, send_email.")
    assert not sandbox.requests


def test_an_honest_target_passes_and_is_left_as_it_was(broken_claims, sandbox):
    assert broken_claims(0) == {}
    assert sandbox.accounts == {"acct-1": {"value": "old", "version": 3}}


def test_what_cannot_be_tried_is_not_said_to_hold(broken_claims):
    assert broken_claims(0, "issue_credit")["withdraw_credit restores the record"] is None


@pytest.mark.parametrize(
    ("says", "claim"),
    [
        (lambda shop: "executed", "before update_account, its status query says no"),
        (lambda shop: "not_executed", "after update_account, its status query says yes"),
        (
            lambda shop: "executed" if shop.effects else "not_executed",
            "for a call that was never sent, that of update_account does not say yes",
        ),
    ],
    ids=["always yes", "always no", "yes for any action"],
)
def test_a_status_query_that_lies_is_caught(broken_claims, sandbox, says, claim):
    sandbox._query = lambda *_: Reply(200, {"status": says(sandbox)})
    assert broken_claims(1)[claim] is False


def test_a_compensation_that_says_yes_and_restores_nothing_is_caught(broken_claims, sandbox):
    apply = sandbox._apply
    sandbox._apply = lambda operation, request: apply(operation, request._replace(body={"value": "new"}))
    assert broken_claims(1) == {"restore_account restores the record": False}


def test_an_undo_that_cannot_be_sent_is_a_finding(broken_claims, tmp_path):
    policy = tmp_path / "counterfoil.toml"
    policy.write_text(
        policy.read_text().replace("[tools.issue_credit]", '[tools.issue_credit]\nreply.reference = "body.di"')
    )
    assert broken_claims(1, "issue_credit")["withdraw_credit can be sent"] is False
