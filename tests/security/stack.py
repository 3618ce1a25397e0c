"""The compose file's services as processes. Only addresses and paths change, and the broker gains a TLS listener."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from secrets import token_hex

import httpx
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from counterfoil.cli.services import Role
from counterfoil.demo.process import COUNTERFOIL, until
from counterfoil.local_kafka import Broker
from counterfoil.local_kafka.ports import HOST
from tests.security.composed import make_secrets, services_with
from tests.support.postgres import PostgresServer
from tests.support.programs import free_port

OUTSIDERS = ["agent", "auditor", "subscriber"]
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("COUNTERFOIL_")}


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.secrets, self.password = folder, make_secrets(folder), token_hex(12)
        self.services = services_with(self.secrets)
        self.ports = {port: free_port() for port in ("9092", "19092", "29092", "9093", "tls", *Role)}
        self.host, self.inside, self.tls = (f"{HOST}:{self.ports[port]}" for port in ("9092", "29092", "tls"))
        self.ca = certify(folder)

    def start(self, tools):
        """`tools` stands for tools.env."""
        broker = Broker(self.folder / "kafka", self.ports["29092"], self._broker_settings())
        self.callback(broker.stop)
        broker.launch()
        self._start_postgres()
        broker.wait()
        self.kafka_admin = AdminClient({"bootstrap.servers": self.inside})
        self.callback(delattr, self, "kafka_admin")  # or it goes on calling a broker that has stopped
        for mechanism in ScramMechanism.SCRAM_SHA_512, ScramMechanism.SCRAM_SHA_256:
            scram, password = ScramCredentialInfo(mechanism, 4096), self.password.encode()
            users = [UserScramCredentialUpsertion(name, scram, password) for name in [*OUTSIDERS, "newcomer"]]
            for added in self.kafka_admin.alter_user_scram_credentials(users).values():
                added.result()
        for command in self.services["acls"]["command"].split(), ["acls", "--apply", *OUTSIDERS]:
            granting = run(command, self.environment("acls"))
            assert granting.returncode == 0, granting.stderr
        self.children = {role: self._serve(role, tools if "env_file" in self.services[role] else {}) for role in Role}
        self.http = self.enter_context(httpx.Client(base_url=self.url("gateway"), timeout=60, trust_env=False))
        until(self._all_ready, "every service to be ready")

    def url(self, role):
        return f"http://{HOST}:{self.ports[role]}"

    def environment(self, name):
        given = self.services[name]["environment"]
        moved = {key: self._here(value) for key, value in given.items()}
        if name in self.ports:
            moved |= {"COUNTERFOIL_HOST": HOST, "COUNTERFOIL_PORT": str(self.ports[name])}
            moved["COUNTERFOIL_DATA"] = str(self.folder / name) + given["COUNTERFOIL_DATA"]
        return moved

    def login(self, user, **changes):
        """For our commands, over TLS."""
        settings = {"USERNAME": user, "PASSWORD": self.password, "CA": str(self.ca)} | changes
        return {"COUNTERFOIL_KAFKA": self.tls} | {f"COUNTERFOIL_KAFKA_{key}": value for key, value in settings.items()}

    def foreign(self, user):
        """For confluent-kafka, at the port that Compose publishes."""
        sasl = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": user, "sasl.password": self.password}
        return {"bootstrap.servers": self.host, "security.protocol": "SASL_PLAINTEXT"} | sasl

    def output(self, role):
        return (self.folder / f"{role}.log").read_text()

    def _here(self, value):
        address = r"(?:kafka|postgres|0\.0\.0\.0|127\.0\.0\.1):(\d+)"
        return re.sub(address, lambda found: f"{HOST}:{self.ports[found[1]]}", value)

    def _broker_settings(self):
        settings = {
            name.removeprefix("KAFKA_").lower().replace("___", "-").replace("_", "."): value
            for name, value in self.environment("kafka").items()
        }
        for name in "listeners", "advertised.listeners":
            settings[name] += f",TLS://{self.tls}"
        settings["listener.security.protocol.map"] += ",TLS:SASL_SSL"
        scram = settings["listener.name.host.scram-sha-512.sasl.jaas.config"]
        tls = {
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "plain.sasl.jaas.config": settings["listener.name.services.plain.sasl.jaas.config"],
            "scram-sha-256.sasl.jaas.config": scram,
            "scram-sha-512.sasl.jaas.config": scram,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(self.folder / "broker.pem"),
        }
        return settings | {f"listener.name.tls.{name}": value for name, value in tls.items()}

    def _start_postgres(self):
        given = self.services["postgres"]["environment"]
        server = self.enter_context(PostgresServer("root", given["POSTGRES_PASSWORD"]))
        self.ports["5432"] = server.port
        psql = shutil.which("psql") or max(Path("/usr/lib/postgresql").glob("*/bin/psql"))
        script = [psql, "-qX", "-v", "ON_ERROR_STOP=1", "-f", self.folder / "layers.sql", server.url]
        subprocess.run(script, env=CLEAN | given, check=True)

    def _serve(self, role, tools):
        command, env = COUNTERFOIL + self.services[role]["command"].split(), CLEAN | tools | self.environment(role)
        with (self.folder / f"{role}.log").open("w") as output:
            child = self.enter_context(subprocess.Popen(command, env=env, stdout=output, stderr=output))
        self.callback(child.kill)
        return child

    def _all_ready(self):
        assert {role: self.output(role) for role, child in self.children.items() if child.poll() is not None} == {}
        with suppress(httpx.TransportError):
            return all(self.http.get(f"{self.url(role)}/readyz").is_success for role in Role)


def run(arguments, env):
    return subprocess.run(COUNTERFOIL + arguments, env=CLEAN | env, capture_output=True, text=True, timeout=60)


def certify(folder):
    """Writes the broker's key with a certificate for 127.0.0.1, and returns the path of the certificate alone."""
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=b"), datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), critical=False)
    pem = serialization.Encoding.PEM
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "broker.pem").write_bytes(private + certificate)
    (folder / "ca.pem").write_bytes(certificate)
    return folder / "ca.pem"
