"""The compose file's commands, run as processes. This starts no container."""

import os
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex

import httpx

from counterfoil.auditing.notes import Verifier
from counterfoil.cli.services import Role
from counterfoil.demo.actor import Actor
from counterfoil.demo.process import COUNTERFOIL, until
from tests.support.programs import free_port

COMPOSE = (Path(__file__).parents[1] / "compose/compose.yaml").read_text()
COMMANDS = dict(re.findall(r"^  (\w+):\n    <<: \*service\n    command: (.+)", COMPOSE, re.MULTILINE))


def test_each_service_has_a_container():
    assert {role.value: f"serve {role}" for role in Role} == COMMANDS


def test_ports_are_published_on_loopback_only():
    published = re.findall(r"^ +ports:(.*)", COMPOSE, re.MULTILINE)
    assert published
    assert all(re.fullmatch(r' \["127\.0\.0\.1:\d+:\d+"\]', ports) for ports in published)


def test_the_services_start_at_once_on_an_empty_folder_and_run_an_action(kafka, shop, tmp_path):
    settings = {"KAFKA": kafka, "DATA": str(tmp_path), "PREFIX": f"compose-{token_hex(4)}"}
    env = os.environ | {f"COUNTERFOIL_{name}": value for name, value in settings.items()} | {"SHOP_KEY": shop.key}
    ports, services = {name: free_port() for name in COMMANDS}, []

    def all_ready():
        assert all(service.poll() is None for service in services)
        with suppress(httpx.TransportError):
            return all(http.get(f"http://127.0.0.1:{port}/readyz").is_success for port in ports.values())

    with ExitStack() as stack:
        for name, command in COMMANDS.items():
            service = subprocess.Popen(COUNTERFOIL + command.split(), env=env | {"COUNTERFOIL_PORT": str(ports[name])})
            services.append(stack.enter_context(service))
            stack.callback(service.kill)
        gateway = f"http://127.0.0.1:{ports['gateway']}"
        http = stack.enter_context(httpx.Client(base_url=gateway, timeout=60, trust_env=False))
        until(all_ready, "every service to be ready")

        admin = Actor(http, "admin", (tmp_path / "admin.token").read_text().strip())
        admin.post("/v1/policy", {"toml": shop.policy()})
        agent = Actor(http, **admin.post("/v1/actors", {"name": f"agent-{token_hex(4)}", "roles": ["support"]}))
        credit = agent.propose({"key": "credit", "tool": "issue_credit", "payload": {"account": "a-1", "amount": 5}})

        assert [credit.reference] == [effect.reference for effect in shop.operation(credit.id).effects]
        assert agent.evidence(credit.id)["action"]["outcome"] == "executed"
        assert until(lambda: agent.get("/v1/actions", outcome="executed")["items"])[0]["id"] == credit.id
        key = Verifier.parse((tmp_path / "checkpoint.pub").read_text())
        assert key.checkpoint(agent.get(f"/v1/actions/{credit.id}/export")["checkpoint"]).size
