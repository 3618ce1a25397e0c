"""Exports and checkpoints of real ledgers, and what happens to those that were tampered with."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from copy import deepcopy
from io import BytesIO

import pytest

from counterfoil.auditing.verifying import verify
from counterfoil.demo.actor import Refused
from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from counterfoil.keys import Keys
from counterfoil.log.notes import Unproven, Verifier
from counterfoil_events.identity import partition_of
from tests.support.ledgers import counterfoil, on_own_embedded, on_own_kafka, refused
from tests.support.topics import Topics


def checkpoints(scene):
    """On Kafka, the notary starts after the ledger is ready."""

    def ask():
        with suppress(Refused):
            return scene.admin.get("/v1/checkpoints")["checkpoints"]

    return until(ask, "the notary to start")


@pytest.fixture
def scene(scene):
    checkpoints(scene)
    return scene


def run(scene, *arguments, exits=0):
    local = [] if arguments[0] == "verify" else ["--data", scene.ledger.data]
    done = counterfoil(scene.ledger, *arguments, *local)
    assert done.returncode == exits, done.stderr
    assert "Traceback" not in done.stderr
    return done


def key_file(scene):
    return scene.ledger.data / "checkpoint.pub"


def checked(scene, export, key=None):
    text = export if isinstance(export, str) else json.dumps(export)
    return verify(BytesIO(text.encode()), key or Verifier.parse(key_file(scene).read_text()), [])


def saved(file, text):
    file.write_text(text, "utf-8")
    return file


def exported(scene, action):
    return scene.admin.get(f"/v1/actions/{action}/export")


def test_an_export_verifies_and_gives_the_layers_that_the_projectors_have(scene, tmp_path):
    action = scene.agent.propose(scene.email(scene.account, 'a\u2028\u202e\x1b[2J "subject":"act_0"'))
    with refused("forbidden"):
        scene.agent.approve(action)
    scene.agent.propose(scene.credit("between"))
    scene.lead.approve(action)

    file = saved(tmp_path / "export.json", run(scene, "export", scene.account).stdout)
    proven = json.loads(run(scene, "verify", file, "--key", key_file(scene), "--json").stdout)

    evidence = scene.admin.evidence(action.id)
    assert len(proven["layers"]) == 3
    assert proven["layers"]["request"]["refused_commands"]
    for name, layer in proven["layers"].items():
        assert layer | {"behind": False} == evidence[name]


def test_an_edited_cut_reordered_or_foreign_export_fails_with_the_reason(scene):
    first = exported(scene, scene.agent.propose(scene.credit("first")).id)
    other = exported(scene, scene.agent.propose(scene.credit("other", 21)).id)
    events, text, layers = first["events"], json.dumps(first), deepcopy(first["layers"])
    edited = events[0] | {"record": events[0]["record"].replace('"amount":20', '"amount":2')}
    layers["reconciliation"]["outcome"] = "not_executed"
    assert checked(scene, first)["events"] == len(events)
    for reason, spoilt in {
        "event 1 is not in the checkpoint's tree": first | {"events": [edited, *events[1:]]},
        "layers.reconciliation.outcome is not what the events give": first | {"layers": layers},
        f"holds {len(events) - 1} events": first | {"events": events[:-1]},
        "not in the log's order": first | {"events": events[::-1]},
        "not those that the signed statement names": first | {"events": [events[0], *events[:-1]]},
        "is not about act_": first | {"statement": other["statement"]},
        "about another checkpoint": first | {"checkpoint": other["checkpoint"]},
        "in the place of a checkpoint": first | {"checkpoint": first["statement"]},
        "changed after it was signed": first | {"statement": first["statement"].replace("at 2", "at 1")},
        "not a signed note": first | {"checkpoint": ""},
        "not an export that this version reads": first | {"format": "counterfoil-action/2"},
        "gives one name twice": text.replace('"outcome":', '"outcome": "unknown", "outcome":', 1),
        "cut short": text[:-9],
    }.items():
        with pytest.raises(Unproven, match=reason):
            checked(scene, spoilt)
    ledger = Verifier.parse(key_file(scene).read_text()).name.removeprefix("counterfoil/")
    with pytest.raises(Unproven, match="signed with another key"):
        checked(scene, first, Keys("another secret", ledger).checkpoints.verifier)


def test_c13_a_log_without_its_last_two_records_fails_against_the_checkpoint(scene, tmp_path):
    action = scene.agent.propose(scene.email("mail", "two\u2028lines"))
    log = run(scene, "export", "--log").stdout
    lines = log.split("\n")[:-1]
    assert action.id in log
    assert checked(scene, log)["events"] == len(lines) - 1

    cut = saved(tmp_path / "cut.jsonl", "\n".join(lines[:-2]))
    assert "cut short" in run(scene, "verify", cut, "--key", key_file(scene), exits=1).stderr

    head = json.loads(lines[0])
    for reason, spoilt in [
        ("partition 0 does not match", [lines[0], lines[2], lines[1], *lines[3:]]),
        ("partition 0 does not match", lines[:2] + lines[3:]),
        ("does not match", [line.replace("send_email", "send_Email") for line in lines]),
        ("goes on after", [*lines, lines[-1]]),
        ("signed statement names", [json.dumps(head | {"checkpoints": head["checkpoints"][:-1]}), *lines[1:]]),
    ]:
        with pytest.raises(Unproven, match=reason):
            checked(scene, "\n".join(spoilt))


def test_c14_no_export_holds_a_token_or_a_credential_that_the_target_echoed(scene):
    credit = scene.operation("echo", reply=Reply(200, {"id": scene.shop.key, "you_sent": f"Bearer {scene.shop.key}"}))
    scene.agent.propose(scene.credit("echo"))
    for export in json.dumps(exported(scene, credit.id)), run(scene, "export", "--log").stdout:
        assert "you_sent" in export
        assert not any(marker in export for marker in (scene.shop.key, scene.agent.token, scene.admin.token))


def test_an_actor_exports_only_what_it_may_see(scene):
    action, stranger = scene.agent.propose(scene.credit("credit")).id, scene.add("stranger", "agent")
    assert checked(scene, scene.agent.get(f"/v1/actions/{action}/export"))["action"] == action
    with refused("not_found"):
        stranger.get(f"/v1/actions/{action}/export")
    with refused("forbidden"):
        scene.agent.get("/v1/log", partition=0, end=1)
    auditor = scene.add("auditor", "person", "auditor")
    assert [json.loads(each)["type"] for each in auditor.get("/v1/log", partition=0, end=1)["records"]] == [
        "ledger.created"
    ]
    with refused("not_found"):
        auditor.get("/v1/log", partition=99, end=1)
    with refused("invalid"):
        auditor.get("/v1/checkpoints", since="1")


@on_own_embedded
def test_an_old_checkpoint_shows_a_log_that_was_put_back_and_then_one_that_was_rewritten(own_scene, tmp_path):
    scene, ledger, backup = own_scene, own_scene.ledger, tmp_path / "backup"
    scene.agent.propose(scene.credit("kept"))
    first = ["--since", saved(tmp_path / "first", run(scene, "checkpoint").stdout), "--key", key_file(scene)]
    ledger.stop()
    shutil.copytree(ledger.data, backup)
    ledger.start()
    scene.agent.propose(scene.credit("lost", 21))
    grown = run(scene, "checkpoint", *first)
    assert "has only grown" in grown.stderr
    second = ["--since", saved(tmp_path / "second", grown.stdout), "--key", key_file(scene)]

    ledger.stop()
    shutil.rmtree(ledger.data)
    backup.rename(ledger.data)
    ledger.start()
    assert "now has only" in run(scene, "checkpoint", *second, exits=1).stderr
    for amount in 22, 23:
        scene.agent.propose(scene.credit(f"instead-{amount}", amount))
    assert "no longer what they were" in run(scene, "checkpoint", *second, exits=1).stderr

    log = saved(tmp_path / "log.jsonl", run(scene, "export", "--log").stdout)
    assert "extends the old checkpoints" in run(scene, "verify", log, *first).stdout
    assert "no longer what they were" in run(scene, "verify", log, *second, exits=1).stderr


@on_own_kafka
def test_a_void_record_is_no_leaf_and_a_rebuild_mends_the_tables(own_scene):
    scene = own_scene
    action = scene.agent.propose(scene.credit("before")).id
    partitions = len(checkpoints(scene))
    Topics(scene.ledger).send(b"forged", topic="events", partition=partition_of(action, partitions))
    action = scene.agent.propose(scene.credit("after", 21)).id
    before, log = exported(scene, action), run(scene, "export", "--log").stdout
    assert checked(scene, before)["layers"]["reconciliation"]["outcome"] == "executed"
    assert "forged" not in log
    assert checked(scene, log)["partitions"] == partitions

    with closing(sqlite3.connect(scene.ledger.data / "layers/notary.db")) as tables, tables:
        tables.execute("UPDATE notary SET doc = replace(doc, 'a', 'b') WHERE id LIKE '___00%'")
    with refused("layer_behind"):
        exported(scene, action)
    assert counterfoil(scene.ledger, "rebuild", "notary", *scene.ledger.where).returncode == 0
    assert checked(scene, exported(scene, action))["layers"] == before["layers"]
