"""A ledger as a child process, which can be killed at the worst moment and started again."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Self, TypeVar

import httpx

from counterfoil.demo.operation import PATIENCE_SECONDS
from counterfoil.errors import SetupError

T = TypeVar("T")
COUNTERFOIL = [sys.executable, "-m", "counterfoil"]
STOP_SECONDS = 5  # for calls in flight to finish


class LedgerProcess:
    """Runs `counterfoil up`, with its policy file, data folder and output in `folder`."""

    def __init__(
        self, folder: Path, policy: str, *, kafka: str | None = None, port: int = 0, env: Mapping[str, str] = {}
    ) -> None:
        self.config, self.data, self.output = folder / "counterfoil.toml", folder / "data", folder / "output.log"
        folder.mkdir(parents=True, exist_ok=True)
        self.config.write_text(policy, encoding="utf-8")
        self.kafka, self.prefix = kafka, f"counterfoil-demo-{token_hex(4)}"
        self.port = port or unused_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {**os.environ, **env}
        # No connection is kept, because a kill would leave it dead.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(base_url=self.url, timeout=2 * PATIENCE_SECONDS, limits=limits, trust_env=False)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.http.close()

    @property
    def admin_token(self) -> str:
        return (self.data / "admin.token").read_text().strip()

    @property
    def where(self) -> list[str]:
        """The options that name this ledger's data folder and log."""
        return ["--data", str(self.data), *(["--kafka", self.kafka, "--prefix", self.prefix] if self.kafka else [])]

    @property
    def arguments(self) -> list[str]:
        return ["up", "--config", str(self.config), "--port", str(self.port), *self.where]

    def start(self) -> None:
        """Returns when it takes work."""
        with self.output.open("ab") as output:
            self.child = subprocess.Popen(
                [*COUNTERFOIL, *self.arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self.env
            )
        try:
            until(self._is_ready, "the ledger to be ready")
            if self.kafka:
                self._wait_for_the_projectors()
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def stop(self) -> None:
        self.child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(STOP_SECONDS)
        self.kill()

    def _wait_for_the_projectors(self) -> None:
        """The ledger takes work without them, and on a busy machine they start well after it. Each look waits 2 s."""
        headers = {"authorization": f"Bearer {self.admin_token}"}
        for _ in range(10):
            if not self.http.get("/v1/actions?limit=1", headers=headers).json().get("behind"):
                return

    def _is_ready(self) -> bool:
        if self.child.poll() is not None:
            last_words = self.output.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SetupError(f"The ledger did not start. {last_words}")
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def until(look: Callable[[], T | None], what: str = "a condition to hold") -> T:
    """Polls for the first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.05)
    return found
