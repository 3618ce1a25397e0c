import json

import pytest

from counterfoil.subscribing.place import Place
from counterfoil_events.identity import action_id

pytestmark = pytest.mark.xdist_group("cli")


def test_a_file_saved_on_windows_is_proposed(cli, scene, tmp_path):
    text = json.dumps(scene.credit("credit"), indent=2).replace("\n", "\r\n")
    (tmp_path / "credit.json").write_bytes(text.encode("utf-8-sig"))
    action = json.loads(cli("propose", "credit.json", "--json", by=scene.agent).stdout)
    assert action["outcome"] == "executed"
    assert [effect.reference for effect in scene.operation("credit").effects] == [action["reference"]]


def test_the_ledger_sees_a_duplicate_key_as_it_was_written(cli, scene):
    twice = '{"key": "k", "tool": "issue_credit", "payload": {"amount": 1, "amount": 2}}'
    done = cli("propose", "-", "--json", stdin=twice, by=scene.agent, exits=1)
    assert json.loads(done.stdout)["code"] == "invalid"
    assert "payload.amount is given twice" in done.stderr


def test_a_refusal_says_what_happened_and_what_to_do(cli, scene):
    scene.agent.propose(scene.credit("credit"))
    assert cli("propose", "-", stdin=json.dumps(scene.credit("credit", 25)), by=scene.agent, exits=3).stderr == (
        'fingerprint_mismatch: key "credit" was first used with payload.amount = 20, now 25. Nothing was sent.\n'
        "Use a new key for a different operation.\n"
    )


def test_a_lost_reply_is_unknown_until_the_target_is_asked(cli, scene):
    credit = scene.operation("credit", cut="after")
    lost = cli("propose", "-", stdin=json.dumps(scene.credit("credit")), by=scene.agent, exits=5).stdout
    assert "unknown" in lost
    assert "failed" not in lost and "stopped" not in lost
    assert "executed" in cli("reconcile", "credit", by=scene.agent).stdout
    assert len(credit.effects) == 1


def test_an_aborted_call_is_not_said_to_have_stopped(cli, scene):
    scene.in_flight(scene.credit("credit"))
    shown = cli("cancel", "credit", "--wait", 30, by=scene.agent, exits=5).stdout.replace('"stopped"', "its own words")
    assert "aborted" in shown and "unknown" in shown
    assert "failed" not in shown and "stopped" not in shown


def test_a_mistyped_key_is_not_cancelled_unless_that_is_meant(cli, scene):
    assert "not_found" in cli("cancel", "later", by=scene.agent, exits=1).stderr
    cli("cancel", "later", "--ahead", by=scene.agent)
    assert scene.agent.propose(scene.credit("later")).status == "withdrawn"


def test_a_shared_key_needs_its_principal(cli, scene):
    other, key = scene.add("billing-agent", "agent", "support"), f"{scene.account}:shared"
    for agent in (scene.agent, other):
        agent.propose(scene.email(key))
    complaint = cli("cancel", key, exits=1).stderr
    assert all(part in complaint for part in (scene.agent.name, other.name, "--principal"))
    cli("cancel", key, "--principal", other.name)
    statuses = [agent.look(action_id(agent.name, key)).status for agent in (scene.agent, other)]
    assert statuses == ["pending", "withdrawn"]


def test_the_list_is_filtered_and_follows_every_page(cli, scene):
    keys = [f"email-{number}" for number in range(105)]
    scene.agent.propose(scene.read("read"))
    for key in keys:
        scene.agent.propose(scene.email(key, key))
    assert scene.agent.get("/v1/actions", status="pending")["next"]
    shown = cli("list", "--status", "pending", by=scene.agent).stdout
    assert [line.split()[0] for line in shown.splitlines()[2:]] == keys


def test_a_release_keeps_the_outcome_unknown(cli, scene):
    email = scene.operation("email", cut="after")
    scene.approved(scene.email("email"))
    done = cli("release", email.id, "--note", "The mail service keeps no record.", "--reason", "no_status_query")
    assert "closed_unknown" in done.stdout
    assert scene.admin.look(email.id).outcome == "unknown"


def test_a_write_whose_reply_was_lost_is_undone_at_a_stated_version(cli, scene):
    write = scene.operation("write", cut="after")
    scene.agent.propose(scene.update("write"))
    scene.agent.do("reconcile", write.id)
    cli("undo", write.id, "--version", 2, by=scene.lead)
    assert scene.record == {"value": "old", "version": 3}


def test_undoing_a_run_lists_what_stands(cli, scene):
    run = scene.account
    scene.agent.propose(scene.update("write", run=run))
    scene.approved(scene.email("email", run=run))
    left = cli("undo", "--run", run, "--principal", scene.agent.name, by=scene.lead, exits=3).stdout
    assert "email" in left.partition("Not undone")[2]
    assert scene.record["value"] == "old"
    assert cli("run", run, by=scene.agent).stdout.splitlines()[1].split() == ["status", "partial"]


def test_coverage_of_a_misspelt_name_is_not_called_complete(cli):
    assert "no action matches" in cli("coverage", "--principal", "nobody", exits=1).stderr


def test_a_place_that_another_subscriber_holds_is_refused(cli, tmp_path):
    with Place.lock(tmp_path / "place"):
        assert "another subscriber" in cli("subscribe", "--once", "--place", "place", exits=1).stderr
