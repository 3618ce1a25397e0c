import json

import pytest

from counterfoil.demo.actor import Actor
from tests.support.ledgers import refused

pytestmark = pytest.mark.xdist_group("cli")


def test_a_token_is_printed_alone_and_can_be_replaced_and_withdrawn(cli, scene):
    name = f"{scene.account}-lead"

    def holder(done):
        return Actor(scene.ledger.http, name, done.stdout.removesuffix("\n"))

    first = holder(cli("actor", "add", name, "--kind", "person", "--role", "lead", COLUMNS="20"))
    cli("grant", name, "auditor")
    second = holder(cli("actor", "token", name))
    assert sorted(second.get("/v1/me")["roles"]) == ["auditor", "lead"]
    with refused("unauthenticated"):
        first.get("/v1/me")
    cli("actor", "withdraw", name)
    assert next(line for line in cli("actor", "list").stdout.splitlines() if name in line).endswith("withdrawn")


def test_a_delegation_is_given_and_ended(cli, scene):
    person = scene.add("account-manager", "person", "support")
    cli("delegate", person.name, scene.agent.name)
    assert scene.agent.propose(scene.credit("first", on_behalf_of=person.name)).principal == person.name
    assert "No call was in flight" in cli("revoke", person.name, "--delegate", scene.agent.name).stdout
    with refused("not_delegated"):
        scene.agent.propose(scene.credit("second", 30, on_behalf_of=person.name))


def test_a_revocation_reports_the_call_that_it_does_not_stop_and_can_follow_a_cancel(cli, scene):
    credit = scene.in_flight(scene.credit("credit"))
    shown = cli("revoke", scene.agent.name, "support").stdout
    assert all(part in shown for part in (credit.id, "does not stop", "Request", "Confirmation", "Reconciliation"))
    assert not credit.cancels
    report = json.loads(cli("revoke", scene.agent.name, "support", "--cancel-in-flight", "--json").stdout)
    assert [call["confirmation"]["reading"] for call in report["in_flight"]] == ["aborted"]


def test_a_wrong_policy_names_the_file_the_setting_and_the_fix(cli, scene, tmp_path):
    (tmp_path / "next.toml").write_text(scene.shop.policy('timeuot = "5s"'))
    complaint = cli("policy", "apply", "next.toml", exits=1).stderr
    assert complaint.startswith("policy_invalid: next.toml: tools.send_email.timeuot:")
    assert "did you mean timeout?" in complaint
    assert f"POST {scene.shop.url}/messages" in cli("policy", "show").stdout


def test_only_an_admin_resumes_a_ledger(cli, scene):
    assert cli("resume", "--note", "Checked the shop.", by=scene.lead, exits=3).stderr.startswith("forbidden: ")
