"""Asks a cluster questions at start, and says in one line why it would not answer."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.metadata import MetadataRequest

from counterfoil.clock import within
from counterfoil.errors import SetupError
from counterfoil.log.kafka import DEADLINE_SECONDS, Cluster, denial

PATIENCE_SECONDS = 20
TOPIC_DENIED, GROUP_DENIED = errors.TopicAuthorizationFailedError.errno, errors.GroupAuthorizationFailedError.errno


@asynccontextmanager
async def connected(cluster: Cluster) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**cluster.options)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await admin.start()
            yield admin
    finally:
        with suppress(Exception):
            await within(admin.close(), 2)


@asynccontextmanager
async def administering(cluster: Cluster) -> AsyncIterator[Any]:
    try:
        async with connected(cluster) as admin:
            yield admin
    except (errors.KafkaError, OSError, ValueError) as error:
        silence = (
            f"does not answer ({type(error).__name__}). Start it, or correct --kafka, "
            "or the COUNTERFOIL_KAFKA_* variables for TLS and SASL."
        )
        raise SetupError(f"Kafka at {cluster.servers} {await _objection(cluster) or silence}") from None


async def _objection(cluster: Cluster) -> str | None:
    """aiokafka hides why it could not connect, so this connects once more to see."""
    security = cluster.security
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            for host, port, _ in collect_hosts(cluster.servers) if security.tls or security.username else ():
                with suppress(ConnectionError):
                    (await create_conn(host, port, **security.for_aiokafka)).close()
    except ssl.SSLCertVerificationError as error:
        return f"has a certificate that is not trusted: {error.verify_message.rstrip('.')}. Check COUNTERFOIL_KAFKA_CA."
    except errors.SaslAuthenticationFailed:
        return f"refused the password of {security.username}. Check COUNTERFOIL_KAFKA_USERNAME and _PASSWORD."
    except errors.UnsupportedSaslMechanismError:
        return f"does not offer {security.mechanism}. Set COUNTERFOIL_KAFKA_MECHANISM."
    except (errors.KafkaError, OSError, ValueError):
        pass
    return None


def denied(cluster: Cluster, what: str) -> SetupError:
    return SetupError(denial(cluster.security.username, what))


async def describe(admin: Any, cluster: Cluster, topics: list[str]) -> dict[str, list[Any]]:
    """Each topic's partitions: none if it does not exist. A list of all topics would only hide a denied one."""
    answer = await admin._send_request(MetadataRequest(topics, allow_auto_topic_creation=False))
    found = answer.to_object()["topics"]
    if hidden := sorted(topic["topic"] for topic in found if topic["error_code"] == TOPIC_DENIED):
        raise denied(cluster, f"describe {', '.join(hidden)}")
    return {topic["topic"]: topic["partitions"] for topic in found}


async def must_read(admin: Any, cluster: Cluster, topics: Iterable[str], group: str | None = None) -> None:
    """A broker checks the right before all else, so any broker will do, and so will a request that takes nothing."""
    for topic in topics:
        answer = await admin._send_request(FetchRequest(0, 0, 0, 0, [(topic, [(0, 2**62, 0)])]))
        if any(partition[1] == TOPIC_DENIED for _, partitions in answer.topics for partition in partitions):
            raise denied(cluster, f"read {topic}")
    if group and (await admin._send_request(HeartbeatRequest(group, -1, "nobody"))).error_code == GROUP_DENIED:
        raise denied(cluster, f"join the group {group}")
