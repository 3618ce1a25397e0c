"""What tests ask of the machine: programs and ports."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from platformdirs import user_cache_path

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


def npm_package(name, version):
    """The folder that has it in `node_modules`. It is installed once, with its scripts, and so its telemetry, off."""
    for program in "npm", "node":
        need(program, f"the test uses {name}")
    cache = user_cache_path("counterfoil", ensure_exists=True) / f"{name.replace('/', '-')}-{version}"
    if not cache.exists():
        with TemporaryDirectory(dir=cache.parent) as folder:
            fresh = Path(folder, "fresh")
            quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run(["npm", "install", "--prefix", fresh, *quiet, f"{name}@{version}"], check=True)
            if not cache.exists():
                fresh.rename(cache)
    return cache
