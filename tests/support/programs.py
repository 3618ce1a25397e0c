"""What tests ask of the machine: programs and ports."""

import os
import shutil

import pytest

from counterfoil.local_kafka.ports import is_free

# Above the local Kafka's controllers, and below the ports that systems lend to outgoing connections.
PORTS = range(20_000, 32_000)


def need(program, why):
    """Skip unless `program` is on PATH (or is True). With CI=true, fail instead."""
    named = isinstance(program, str)
    if shutil.which(program) if named else program:
        return
    reason = f"{program} is not installed: {why}" if named else why
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _ports_of_this_worker():
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % workers
    size = len(PORTS) // workers
    ports = list(PORTS[worker * size : (worker + 1) * size])
    start = os.getpid() * 211 % size  # so that two runs on one machine start far apart
    return iter(ports[start:] + ports[:start])


_unused = _ports_of_this_worker()


def free_port():
    """A loopback port that is free now, and that no other test of this run is given."""
    return next(filter(is_free, _unused))
