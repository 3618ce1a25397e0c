import json
import socket
import subprocess
from threading import Thread

import pytest

from counterfoil.demo.process import COUNTERFOIL, until
from counterfoil_events.policy import parse_policy
from tests.support.programs import free_port

pytestmark = pytest.mark.xdist_group("cli")


def test_init_then_up_then_a_command_needs_no_setting(command, home, tmp_path):
    assert "counterfoil up" in command("init").stdout
    policy = tmp_path / "counterfoil.toml"
    name = parse_policy(policy.read_bytes()).name
    assert name == tmp_path.name
    assert "No ledger is running" in command("list", exits=1).stderr

    with subprocess.Popen([*COUNTERFOIL, "up", "--port", str(free_port())], env=home, cwd=tmp_path) as up:
        try:
            until(lambda: up.poll() is not None or next(tmp_path.rglob("url"), None))
            proxy = f"http://127.0.0.1:{free_port()}"
            assert command("actor", "add", "lead", "--role", "lead", HTTP_PROXY=proxy, http_proxy=proxy).stdout
        finally:
            up.terminate()

    policy.unlink()
    assert json.loads(command("init", "--json").stdout)["name"] == f"{name}-2"


def test_init_never_overwrites(command, tmp_path):
    (tmp_path / "counterfoil.toml").write_text("# mine")
    assert "already here" in command("init", exits=1).stderr
    assert (tmp_path / "counterfoil.toml").read_text() == "# mine"


def test_the_admin_token_goes_to_no_other_url(command, ledger, shop):
    heard = len(shop.requests)
    elsewhere = {"COUNTERFOIL_URL": shop.url, "exits": 1}
    assert "COUNTERFOIL_TOKEN is not" in command("list", COUNTERFOIL_DATA=str(ledger.data), **elsewhere).stderr
    assert "Give one of them" in command("list", "--data", ledger.data, **elsewhere).stderr
    assert not [request for request in shop.requests[heard:] if request.path.startswith("/v1")]


def test_an_empty_token_does_not_make_one_the_admin(cli):
    assert "empty" in cli("actor", "list", COUNTERFOIL_TOKEN="", exits=1).stderr


def test_an_unreachable_ledger_is_one_line_and_the_command_loads_no_server(command):
    nobody = {"COUNTERFOIL_URL": f"http://127.0.0.1:{free_port()}", "COUNTERFOIL_TOKEN": "a-secret"}
    *imports, complaint = command("list", exits=1, PYTHONPROFILEIMPORTTIME="1", **nobody).stderr.splitlines()
    assert complaint.startswith("No ledger answers at") and "a-secret" not in complaint
    assert all(line.startswith("import time:") for line in imports)
    loaded = {line.split("|")[-1].strip().partition(".")[0] for line in imports}
    assert "httpx" in loaded
    assert loaded.isdisjoint({"aiokafka", "faststream", "eventsourcing", "starlette", "uvicorn", "cel"})


def test_an_order_whose_answer_is_lost_exits_as_unknown(command):
    def hang_up():
        with server.accept()[0] as connection:
            connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=hang_up, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        done = command("propose", "-", stdin="{}", exits=5, COUNTERFOIL_URL=url, COUNTERFOIL_TOKEN="a-secret")
    assert "may or may not have been recorded" in done.stderr
