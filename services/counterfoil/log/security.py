"""TLS and SASL for every Kafka client, from the COUNTERFOIL_KAFKA_* variables."""

import os
import ssl
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from counterfoil.errors import SetupError

MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")
SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


@dataclass(frozen=True)
class Security:
    """Plain values only, so that it can be pickled for a child process."""

    tls: bool = False
    ca: str = ""
    mechanism: str = "SCRAM-SHA-512"
    username: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        """A password travels without TLS only if that is asked for. No error repeats a value."""
        tls, ca, mechanism, username, password = (
            os.environ.get(f"COUNTERFOIL_KAFKA_{name}", "").strip()
            for name in ("TLS", "CA", "MECHANISM", "USERNAME", "PASSWORD")
        )
        if tls and tls.lower() not in SWITCH:
            raise SetupError("COUNTERFOIL_KAFKA_TLS must be on or off.")
        if mechanism and mechanism.upper() not in MECHANISMS:
            raise SetupError(f"COUNTERFOIL_KAFKA_MECHANISM must be one of {', '.join(MECHANISMS)}.")
        if (mechanism or username or password) and not (username and password):
            raise SetupError("SASL needs both COUNTERFOIL_KAFKA_USERNAME and COUNTERFOIL_KAFKA_PASSWORD.")
        encrypted = SWITCH.get(tls.lower(), bool(ca or username))
        if ca and not encrypted:
            raise SetupError("COUNTERFOIL_KAFKA_CA is set, and COUNTERFOIL_KAFKA_TLS is off. Remove one of them.")
        if ca:
            _trusting(ca)
        return cls(encrypted, ca, mechanism.upper() or cls.mechanism, username, password)

    @property
    def context(self) -> ssl.SSLContext | None:
        return _trusting(self.ca) if self.tls else None

    @property
    def for_aiokafka(self) -> dict[str, Any]:
        protocol = "SASL_" * bool(self.username) + ("SSL" if self.tls else "PLAINTEXT")
        sasl = {
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }
        return {"security_protocol": protocol, "ssl_context": self.context} | (sasl if self.username else {})


@cache
def _trusting(ca: str) -> ssl.SSLContext:
    """It checks the chain and the host's name, against the system's authorities if `ca` is empty."""
    try:
        return ssl.create_default_context(cafile=ca or None)
    except OSError as error:
        raise SetupError(f"COUNTERFOIL_KAFKA_CA must name a PEM file of certificates: {error.strerror}.") from None
