"""What the compose file promises. tests/security runs its commands."""

import json
import subprocess

import pytest

from counterfoil.cli.services import Projector, Role
from counterfoil.running.process import LAST_ANSWER_SECONDS
from tests.security.composed import make_secrets, services_with
from tests.support.programs import need


@pytest.fixture
def secrets(tmp_path):
    return make_secrets(tmp_path)


@pytest.fixture
def services(secrets):
    return services_with(secrets)


def test_each_service_has_a_container_of_one_image_and_a_health_check(services):
    assert [services[role]["command"] for role in Role] == [f"serve {role}" for role in Role]
    assert len({services[name]["image"] for name in [*Role, "acls"]}) == 1
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["acls"]
    assert int(services["gateway"]["stop_grace_period"].removesuffix("s")) > LAST_ANSWER_SECONDS


def test_ports_are_published_on_loopback_only(services):
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert published == ["127.0.0.1:9092:9092", "127.0.0.1:8470:8470"]


def test_a_listener_that_asks_for_no_password_stays_inside_the_brokers_container(services):
    broker = services["kafka"]["environment"]
    protocols = dict(pair.split(":") for pair in broker["KAFKA_LISTENER_SECURITY_PROTOCOL_MAP"].split(","))
    for name, address in (listener.split("://") for listener in broker["KAFKA_LISTENERS"].split(",")):
        assert protocols[name].startswith("SASL_") or address.startswith("127.0.0.1:")


def test_a_secret_goes_only_to_those_who_need_it(secrets, services):
    holders = {key: {name for name in services if value in str(services[name])} for key, value in secrets.items()}
    assert holders == {
        "LEDGER_SECRET": {"ledger", "gateway"},
        "POSTGRES_PASSWORD": {"postgres"},
        "LAYERS_PASSWORD": {"postgres", "gateway", *Projector},
        "KAFKA_ADMIN_PASSWORD": {"kafka", "acls"},
    } | {f"KAFKA_{role.upper()}_PASSWORD": {"kafka", role} for role in Role}
    assert [role for role in Role if {"volumes", "env_file"} & services[role].keys()] == ["ledger"]


def test_secrets_are_private_distinct_and_made_once(secrets, tmp_path):
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert len({value for value in secrets.values() if len(value) == 48}) == len(secrets)
    assert make_secrets(tmp_path) == secrets


def test_compose_reads_the_file_as_these_tests_do_and_refuses_it_without_secrets(services, tmp_path):
    need("docker-compose", "it checks the compose file")
    config = ["docker-compose", "config", "--format", "json"]
    read = json.loads(subprocess.run(config, cwd=tmp_path, check=True, capture_output=True).stdout)["services"]
    assert {name: each["environment"] for name, each in read.items()} == {
        name: each["environment"] for name, each in services.items()
    }
    (tmp_path / ".env").unlink()
    refused = subprocess.run(config, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode and "run make-secrets" in refused.stderr
