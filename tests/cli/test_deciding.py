import json
import subprocess

import pytest

from counterfoil.demo.process import COUNTERFOIL
from counterfoil.demo.scene import Scene
from tests.support.ledgers import ledger_for

pytestmark = pytest.mark.xdist_group("cli")


def test_a_person_sees_the_action_and_only_a_yes_approves_it(cli, scene):
    proposal = json.dumps(scene.credit("credit", 900))
    waiting = json.loads(cli("propose", "-", "--json", stdin=proposal, by=scene.agent, exits=4).stdout)
    shown = cli("approve", waiting["id"], by=scene.lead, exits=4).stderr
    assert all(part in shown for part in ('"amount": 900', "issue_credit", scene.agent.name, waiting["digest"]))
    assert not scene.operation("credit").calls
    cli("approve", waiting["id"], stdin="y\n", by=scene.lead)
    assert len(scene.operation("credit").effects) == 1


def test_the_approver_of_a_twin_is_shown_the_first(cli, scene):
    first = scene.agent.propose(scene.credit("first"))
    twin = scene.agent.propose(scene.credit("second"))
    done = cli("approve", twin.id, "--yes", "--json", by=scene.lead)
    assert "second effect" in done.stderr and first.id in done.stderr.partition(twin.id)[0]
    assert json.loads(done.stdout)["outcome"] == "executed"


def test_a_script_approves_only_the_digest_that_it_gives(cli, scene):
    waiting = scene.agent.propose(scene.email("email"))
    assert "digest_mismatch" in cli("approve", waiting.id, "--digest", "0" * 64, by=scene.lead, exits=3).stderr
    assert not scene.operation("email").calls


def test_a_later_decision_is_told_the_first(cli, scene):
    waiting = scene.agent.propose(scene.email("email"))
    cli("reject", waiting.id, "--reason", "wrong customer", by=scene.lead)
    told = cli("approve", waiting.id, by=scene.lead, exits=3).stderr
    assert told.startswith(f"already_decided: {scene.lead.name} rejected it (wrong customer)")


def test_a_yes_does_not_cover_a_change_made_while_the_question_stood(shop, command, home, tmp_path):
    with ledger_for(shop, tmp_path) as ledger:
        scene = Scene(ledger, shop)
        waiting = scene.agent.propose(scene.email("email"))
        approve = [*COUNTERFOIL, "approve", waiting.id, "--data", ledger.data]
        env = home | {"COUNTERFOIL_TOKEN": scene.lead.token}
        with subprocess.Popen(approve, env=env, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as asking:
            assert any(waiting.digest in line for line in asking.stderr)
            ledger.config.write_text(shop.policy("[roles.trainee]"), encoding="utf-8-sig", newline="\r\n")
            command("policy", "apply", "--data", ledger.data)
            assert "digest_mismatch" in asking.communicate("y\n")[1]
    assert not scene.operation("email").calls
