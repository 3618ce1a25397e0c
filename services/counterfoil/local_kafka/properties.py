"""The broker's configuration."""

import base64
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from counterfoil.local_kafka.ports import HOST, controller_ports

MIB = 1024 * 1024

COMMON: dict[str, object] = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "message.max.bytes": 5 * MIB,
    "replica.fetch.max.bytes": 5 * MIB,
    # Small: few threads, few internal partitions, and not the cleaner's usual 128 MiB.
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "group.coordinator.threads": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.dedupe.buffer.size": 2 * MIB,
    "socket.request.max.bytes": 32 * MIB,
    "queued.max.request.bytes": 64 * MIB,
    # Quick: groups form at once, and a dead member, broker or controller is noticed in seconds.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 2000,
    "replica.lag.time.max.ms": 5000,
    "controller.quorum.election.backoff.max.ms": 500,
    "controller.quorum.append.linger.ms": 1,
}


def quorum(folder: Path, ports: list[int]) -> list[dict[str, str]]:
    """The properties of each node of one cluster. Its id comes from its folder, so nodes formatted apart agree."""
    controllers = controller_ports(ports)
    replicas = min(len(ports), 3)
    in_sync = replicas // 2 + 1
    digest = hashlib.sha256(os.fsencode(folder.resolve())).digest()
    shared = COMMON | {
        "cluster.id": base64.urlsafe_b64encode(digest[:16]).decode().rstrip("="),
        "controller.quorum.voters": ",".join(f"{node}@{HOST}:{port}" for node, port in enumerate(controllers, 1)),
        "default.replication.factor": replicas,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": in_sync,
        # The last nodes of a cluster to stop would wait for a quorum that is gone.
        "controlled.shutdown.enable": "true" if len(ports) == 1 else "false",
    }
    return [
        {name: str(value) for name, value in shared.items()}
        | {
            "node.id": str(node),
            "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        }
        for node, (port, controller) in enumerate(zip(ports, controllers, strict=True), 1)
    ]


def render(properties: Mapping[str, str]) -> str:
    return "".join(f"{name}={_escape(value)}\n" for name, value in properties.items())


def _escape(value: str) -> str:
    """Java reads the file as Latin-1, and anything else as escaped UTF-16 code units."""
    return "".join(c if " " <= c <= "~" and c != "\\" else "\\u" + _code_units(c) for c in value)


def _code_units(character: str) -> str:
    return character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
