"""Starts and stops one peer's processes, on 127.0.0.1 and with telemetry off."""

import asyncio
import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from common import Json

HERE = Path(__file__).resolve().parent
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
}
_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


async def listening(port: int) -> None:
    for _ in range(6000):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        await asyncio.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")


class Stack:
    """By default a peer is `script`, run as workers that also make the calls."""

    script: str

    def __init__(self, options: Json) -> None:
        self.options = dict(options)
        self.dir = Path(tempfile.mkdtemp(prefix="peer-"))
        self.dir.chmod(0o755)
        self.servers: list[tuple[subprocess.Popen[bytes], int]] = []  # each with its stop signal
        self.workers: list[subprocess.Popen[bytes]] = []
        self.ports = [free_port() for _ in range(options.get("processes", 1))]

    def spawn(self, argv: list[str], options: Json | None = None, **popen: Any) -> subprocess.Popen[bytes]:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.dir), "PYTHONPATH": str(HERE), **NO_TELEMETRY}
        env["PYTHONDONTWRITEBYTECODE"] = "1"
        env["PEER_OPTIONS"] = json.dumps(self.options | (options or {}))
        with (self.dir / "log").open("ab") as log:
            return subprocess.Popen(argv, cwd=self.dir, env=env, stdout=log, stderr=log, process_group=0, **popen)

    async def start_servers(self) -> None:
        """Start whatever the workers need."""

    async def start_postgres(self) -> None:
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        data, port = self.dir / "pg", free_port()
        data.mkdir()
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(data, user)
        self.spawn([f"{programs}/initdb", "-D", str(data), "-U", "peer", "-A", "trust", "-E", "UTF8"], user=user).wait()
        settings = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=on synchronous_commit=on"
        argv = [f"{programs}/postgres", "-D", str(data), "-p", str(port), *(f"--{s}" for s in settings.split())]
        self.servers.append((self.spawn(argv, user=user), signal.SIGQUIT))
        await listening(port)
        for _ in range(500):
            if self.spawn([f"{programs}/pg_isready", "-h", "127.0.0.1", "-p", str(port), "-U", "peer"]).wait() == 0:
                break
        self.options["postgres"] = f"postgresql://peer@127.0.0.1:{port}/postgres?sslmode=disable"

    async def start_workers(self) -> None:
        for index, port in enumerate(self.ports):
            self.workers.append(self.spawn([sys.executable, str(HERE / self.script)], {"port": port, "index": index}))
            await listening(port)

    async def call(self, method: str, *args: Any, worker: int = 0) -> Any:
        """Call a method of the peer's `Caller`."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.ports[worker])
        writer.write(json.dumps([method, *args]).encode() + b"\n")
        reply = await asyncio.wait_for(reader.read(), 120)
        writer.close()
        return json.loads(reply)

    async def lag(self) -> float:
        """Seconds until it has done the work that it does behind its answers, if that can be seen."""
        return math.nan

    def processes(self) -> list[psutil.Process]:
        roots = [psutil.Process(child.pid) for child in [*(s for s, _ in self.servers), *self.workers]]
        return [process for root in roots for process in (root, *root.children(recursive=True))]

    def kill_workers(self) -> None:
        while self.workers:
            worker = self.workers.pop()
            os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()

    def __enter__(self) -> "Stack":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.kill_workers()
        for server, stop in self.servers:
            server.send_signal(stop)
            server.wait()
        if failure:
            print((self.dir / "log").read_text(errors="replace")[-4000:], file=sys.stderr)
        shutil.rmtree(self.dir)
