"""One Kafka broker for a whole test run."""

import atexit
import fcntl
import os
import shutil

from counterfoil.local_kafka import Broker
from counterfoil.local_kafka.ports import HOST, serves_kafka
from tests.support.programs import free_port, need


def shared_broker(folder):
    """The first worker to ask starts it. That worker's process lasts as long as the run, and so does the broker."""
    need(bool(os.environ.get("JAVA_HOME") or shutil.which("java")), "a local Kafka needs Java 17 or later")
    with (folder / "broker.port").open("a+") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        note.seek(0)
        port = int(note.read() or 0)
        if not (port and serves_kafka(port)):
            port = free_port()
            broker = Broker(folder / f"broker-{port}", port)
            broker.start()
            atexit.register(broker.stop)
            note.truncate(0)
            note.write(str(port))
    return f"{HOST}:{port}"
