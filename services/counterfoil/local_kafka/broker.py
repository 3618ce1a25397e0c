"""One broker's life: take its folder and port, format once, launch, wait, stop."""

import fcntl
import re
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO, Self

from counterfoil.errors import SetupError
from counterfoil.local_kafka.java import Jvm, kafka_command
from counterfoil.local_kafka.ports import HOST, is_free, serves_kafka
from counterfoil.local_kafka.properties import quorum, render

RELEASE_SECONDS = 2  # a broker that was killed just now holds its folder and port a moment longer
START_SECONDS = 90  # recovering a large log on a busy machine is slow
POLL_SECONDS = 0.025


class Broker:
    """A KRaft node that keeps its data in `folder`. `settings` overrides its properties."""

    def __init__(self, folder: Path, port: int, settings: Mapping[str, str] = {}) -> None:
        self.folder = folder.resolve()
        self.port = port
        self.address = f"{HOST}:{port}"
        self._properties = quorum(folder, [port])[0] | dict(settings)
        self._log = self.folder / "broker.log"
        self._log_start = 0
        self._jvm: Jvm | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._launched().process.pid

    def start(self) -> None:
        self.launch()
        self.wait()

    def launch(self) -> None:
        """Start the JVM, in place of any that this object started before, and do not wait for it to serve."""
        self.stop()
        try:
            kafka = kafka_command()
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as log:
                if not _within(RELEASE_SECONDS, lambda: _lock(log)):
                    raise SetupError(f"Another Kafka is using {self.folder}. Stop it, or choose another folder.")
                if not _within(RELEASE_SECONDS, lambda: is_free(self.port)):
                    raise SetupError(f"Port {self.port} is in use or not allowed. Free it, or give Kafka another port.")
                self._log_start = self._log.stat().st_size
                data = self.folder / "data"
                if not data.exists():
                    self._format(kafka, log).rename(data)
                self._jvm = Jvm([*kafka, "kafka.Kafka", self._configure(data)], log)
        except OSError as error:
            raise SetupError(f"The local Kafka could not start: {error}") from error

    def wait(self) -> None:
        """Return once the broker answers. A node of a cluster answers only when most nodes are launched."""
        process = self._launched().process
        try:
            if not _within(START_SECONDS, lambda: process.poll() is not None or serves_kafka(self.port)):
                raise self._failure(f"did not answer within {START_SECONDS} s")
            if process.poll() is not None:
                raise self._failure("ended as it started")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._jvm:
            self._jvm.stop()
            self._jvm = None

    def _launched(self) -> Jvm:
        if not self._jvm:
            raise RuntimeError("The broker is not launched.")
        return self._jvm

    def _format(self, kafka: list[str], log: BinaryIO) -> Path:
        """Format beside the data folder, so that a kill midway leaves no half-made one."""
        draft = self.folder / "formatting"
        shutil.rmtree(draft, ignore_errors=True)
        arguments = ["format", f"--cluster-id={self._properties['cluster.id']}", "--config", self._configure(draft)]
        tool = Jvm([*kafka, "kafka.tools.StorageTool", *arguments], log)
        try:
            if tool.process.wait() != 0:
                raise self._failure("could not prepare its folder")
        finally:
            tool.stop()
        return draft

    def _configure(self, data: Path) -> str:
        path = self.folder / "broker.properties"
        path.write_text(render(self._properties | {"log.dirs": str(data)}), encoding="ascii")
        return str(path)

    def _failure(self, what: str) -> SetupError:
        output = self._log.read_bytes()[self._log_start :].decode(errors="replace").strip()
        causes = re.findall(r"(?:Exception|Error): (.+)", output) or output.splitlines() or ["it gave no reason"]
        return SetupError(f"The local Kafka {what}: {causes[-1].rstrip('.')}. See {self._log}")


def cluster(folder: Path, ports: list[int], settings: Mapping[str, str] = {}) -> list[Broker]:
    """Brokers that form one quorum. Launch them all, then wait for each."""
    return [
        Broker(folder / f"node-{node['node.id']}", port, node | dict(settings))
        for port, node in zip(ports, quorum(folder, ports), strict=True)
    ]


def _lock(log: BinaryIO) -> bool:
    """The JVM inherits its log, and with it this lock, which therefore lasts exactly as long as the JVM."""
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
