"""A ledger that cannot start safely does not start, and says why in one line."""

import shutil
import socket
import stat

import psutil
import pytest

from counterfoil.demo.scene import Scene
from tests.support.ledgers import MORE_POLICY, counterfoil, ledger_for, on_own_embedded, serving
from tests.support.programs import free_port
from tests.support.topics import logged


def refusal_to_start(ledger, *overrides):
    ended = counterfoil(ledger, *ledger.arguments, *overrides)
    assert ended.returncode > 0
    [line] = (ended.stdout + ended.stderr).strip().splitlines()
    return line


def test_a_port_in_use_is_named(shop, tmp_path):
    ledger = ledger_for(shop, tmp_path)
    with socket.create_server(("127.0.0.1", ledger.port)):
        line = refusal_to_start(ledger)
    assert str(ledger.port) in line and "in use" in line


def test_a_data_folder_in_use_is_named_and_its_ledger_goes_on(scene):
    line = refusal_to_start(scene.ledger, "--port", free_port())
    assert str(scene.ledger.data) in line
    assert scene.agent.propose(scene.credit("credit")).outcome == "executed"


def test_an_unreachable_broker_is_named(shop, tmp_path):
    ledger = ledger_for(shop, tmp_path, kafka=f"127.0.0.1:{free_port()}")
    assert ledger.kafka in refusal_to_start(ledger)


def test_a_wrong_policy_names_the_file_the_setting_and_the_fix_before_anything_starts(shop, tmp_path):
    ledger = ledger_for(shop, tmp_path)
    ledger.config.write_text(shop.policy().replace("auto_approve", "auto_aprove"))
    line = refusal_to_start(ledger)
    for part in "counterfoil.toml", "tools.issue_credit.auto_aprove", "did you mean auto_approve":
        assert part in line
    assert not ledger.data.exists()


def test_c20_a_start_with_the_wrong_log_secret_folder_or_policy_is_refused(own_scene, embedded_ledger, tmp_path):
    """One ledger meets them all, because a start on Kafka is slow."""
    ledger, credit = own_scene.ledger, own_scene.credit("credit")
    own_scene.agent.propose(credit)
    applied = own_scene.shop.policy(MORE_POLICY).replace("<= 50", "<= 5")
    own_scene.admin.post("/v1/policy", {"toml": applied})
    ledger.stop()

    assert "policy apply" in refusal_to_start(ledger)
    ledger.config.write_text(applied)

    for name, word in ("secret", "secret"), ("ledger.json", "belongs to"):
        own = (ledger.data / name).read_bytes()
        shutil.copy(embedded_ledger.data / name, ledger.data)
        assert word in refusal_to_start(ledger)
        (ledger.data / name).write_bytes(own)

    if kafka := ledger.kafka:
        assert str(tmp_path / "new") in refusal_to_start(ledger, "--data", tmp_path / "new")
        ledger.kafka = None
        assert "--kafka" in refusal_to_start(ledger)
        ledger.kafka = kafka

    ledger.start()
    assert own_scene.agent.propose(credit).replayed
    assert str(own_scene.operation("credit")) == "1 call, 1 effect"


def test_the_data_folder_is_private(embedded_ledger):
    modes = [stat.S_IMODE((embedded_ledger.data / name).stat().st_mode) for name in (".", "secret", "admin.token")]
    assert modes == [0o700, 0o600, 0o600]


def test_up_listens_on_loopback_alone(embedded_ledger):
    connections = psutil.Process(embedded_ledger.child.pid).net_connections()
    assert [each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@on_own_embedded
def test_up_applies_a_file_that_has_changed(own_scene):
    ledger = own_scene.ledger
    ledger.stop()
    ledger.config.write_text(ledger.config.read_text().replace("<= 50", "<= 5"))
    ledger.start()
    assert own_scene.agent.propose(own_scene.credit("credit")).status == "pending"


def test_serve_applies_no_file(shop, kafka, tmp_path, monkeypatch):
    ledger = ledger_for(shop, tmp_path, kafka)
    monkeypatch.chdir(ledger.config.parent)
    with serving(ledger, "ledger"):
        assert (len(logged(ledger, "actor.added")), logged(ledger, "policy.applied")) == (1, [])


@pytest.mark.slow
def test_up_starts_a_kafka_of_its_own_which_an_auditor_can_replay_once_it_has_stopped(shop, kafka, tmp_path):
    with ledger_for(shop, tmp_path, f"local:{free_port()}") as ledger:
        scene = Scene(ledger, shop)
        assert scene.agent.propose(scene.credit("credit")).outcome == "executed"
    replayed = counterfoil(ledger, "replay", *ledger.where)
    assert (replayed.returncode, "of 1 actions" in replayed.stdout) == (0, True)
