"""The COUNTERFOIL_KAFKA_* variables, and what `counterfoil acls` prints."""

import json
import pickle
import shlex

import pytest

from counterfoil.errors import SetupError
from counterfoil.log.kafka import Cluster
from tests.security.stack import certify, run

LOGIN = {"USERNAME": "ledger", "PASSWORD": "hunter2"}


@pytest.fixture
def cluster(monkeypatch):
    def given(variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"COUNTERFOIL_KAFKA_{name}", value)
        return Cluster("127.0.0.1:1", "counterfoil")

    return given


@pytest.mark.parametrize(
    ("variables", "protocol"),
    [({}, "PLAINTEXT"), ({"TLS": "On"}, "SSL"), (LOGIN, "SASL_SSL"), (LOGIN | {"TLS": "off"}, "SASL_PLAINTEXT")],
)
def test_a_password_has_tls_unless_that_is_turned_off(cluster, variables, protocol):
    assert cluster(variables).options["security_protocol"] == protocol


def test_a_cluster_survives_pickling_and_does_not_show_its_password(cluster, tmp_path):
    secured = cluster(LOGIN | {"CA": str(certify(tmp_path))})
    assert secured.options == pickle.loads(pickle.dumps(secured)).options
    assert "hunter2" not in repr(secured)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"TLS": "hunter2"}, "on or off"),
        (LOGIN | {"MECHANISM": "hunter2"}, "one of SCRAM"),
        ({"PASSWORD": "hunter2"}, "needs both"),
        ({"USERNAME": "ledger"}, "needs both"),
        ({"CA": "hunter2.pem"}, "PEM file.*No such file"),
        ({"CA": __file__}, "PEM file"),
        ({"CA": __file__, "TLS": "off"}, "Remove one"),
    ],
)
def test_a_wrong_setting_is_named_and_not_repeated(cluster, variables, cause):
    with pytest.raises(SetupError, match=cause) as raised:
        cluster(variables)
    assert "hunter2" not in str(raised.value)


def test_the_commands_and_the_json_say_the_same():
    asked = ["acls", "subscriber", "--user", "CN=billing, O=shop", "--group", "bills", "--prefix", "shop"]
    rights = [("topic", "shop.outcomes"), ("group", "bills")]
    assert [shlex.split(line)[5:] for line in run(asked, {}).stdout.splitlines()[1:]] == [
        ["--add", "--allow-principal", "User:CN=billing, O=shop", "--operation", "Read", f"--{resource}", name]
        for resource, name in rights
    ]
    assert [(acl["resource"], acl["name"]) for acl in json.loads(run([*asked, "--json"], {}).stdout)] == rights


@pytest.mark.parametrize("arguments", [["--user", "billing"], ["agent", "--user", "*"]])
def test_nobody_gets_every_role_and_no_role_goes_to_everybody_by_a_slip(arguments):
    refused = run(["acls", *arguments], {})
    assert (refused.returncode, refused.stdout) == (2, "")
