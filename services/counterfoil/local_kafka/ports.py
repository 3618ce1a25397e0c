"""What can be learned about a loopback port."""

import random
import socket
import struct
from collections.abc import Collection
from itertools import islice

HOST = "127.0.0.1"

# Below the ports that systems lend to outgoing connections, so that none takes a controller's while it is down.
CONTROLLER_PORTS = range(10_000, 20_000)

# Length, then API key 18 (ApiVersions), version 0, a correlation id and no client id.
API_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 0, -1)


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def controller_ports(broker_ports: Collection[int]) -> list[int]:
    """A free port to go with each of these."""
    shuffled = random.SystemRandom().sample(CONTROLLER_PORTS, len(CONTROLLER_PORTS))
    return list(islice((port for port in shuffled if port not in broker_ports and is_free(port)), len(broker_ports)))


def serves_kafka(port: int) -> bool:
    try:
        with socket.create_connection((HOST, port), timeout=1) as connection:
            connection.sendall(API_VERSIONS_REQUEST)
            return bool(connection.recv(65_536))
    except OSError:
        return False
