"""Finds the machine's Java, and runs it small and tied to this process's life."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from signal import SIGCONT
from typing import BinaryIO

from counterfoil.errors import SetupError
from counterfoil.local_kafka.jars import class_path

OLDEST_JAVA = 17
INSTALL = f"Install Java {OLDEST_JAVA} or later (apt install default-jre-headless, or brew install --cask temurin)."
GRACE_SECONDS = 5

OPTIONS = [
    "-XX:+UseSerialGC",  # this and the next leave a small machine's cores to the work
    "-XX:TieredStopAtLevel=1",
    "-XX:CompileThresholdScaling=0.1",  # or the first thousands of appends are interpreted
    "-Xms40m",
    "-Xmn16m",
    "-Xmx512m",  # a ceiling for bursts of large records: the heap grows only as far as it must
    "-XX:MinHeapFreeRatio=20",
    "-XX:MaxHeapFreeRatio=40",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",  # its file in the temporary folder would outlast a kill
    "-Djava.net.preferIPv4Stack=true",
    "-Djdk.nio.maxCachedBufferSize=262144",  # or each thread keeps a buffer as large as its largest record
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSS",
]

# The shell becomes the JVM, and leaves a subshell reading our pipe. A line dismisses that watcher. End of file
# means that we died, so it kills the JVM. Both ignore Ctrl-C, so that the broker outlasts its clients' shutdown.
TETHER = """
trap '' INT
exec 3<&0 </dev/null
(trap '' HUP TERM; read -r line <&3 || kill -9 $$) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


def find_java() -> str:
    """The Java of JAVA_HOME, or failing that of PATH, if it is new enough."""
    home = os.environ.get("JAVA_HOME")
    problem = "none was found in JAVA_HOME or on PATH"
    for java in filter(None, [home and shutil.which(f"{home}/bin/java"), shutil.which("java")]):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace").stderr
        if version := re.search(r'version "(?:1\.)?(\d+)', banner):
            if int(version[1]) >= OLDEST_JAVA:
                return java
            problem = f"{java} is Java {version[1]}"
    raise SetupError(f"A local Kafka needs Java, and {problem}. {INSTALL}")


def kafka_command() -> list[str]:
    """All that goes before the name of one of Kafka's main classes."""
    return [find_java(), *OPTIONS, "-cp", os.pathsep.join(map(str, class_path()))]


class Jvm:
    """A Java process that ends when this process does, even by kill -9."""

    def __init__(self, command: list[str], output: BinaryIO) -> None:
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", TETHER, "counterfoil-kafka", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={"MALLOC_ARENA_MAX": "2", **os.environ},  # glibc's default wastes memory on many threads
        )

    def stop(self) -> None:
        self.process.terminate()
        self.process.send_signal(SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        self.process.kill()
        self.process.communicate(b"\n")
