import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import jgo.maven
import psutil
import pytest
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from counterfoil.errors import SetupError
from counterfoil.local_kafka import Broker, cluster
from counterfoil.local_kafka.jars import Jar, fetch
from tests.support.programs import free_port, need

CONTENT = b"the bytes of a jar"
JAR = Jar("shop:till:1.0", hashlib.sha256(CONTENT).hexdigest())

PARENT = """
import pathlib, sys
from counterfoil.local_kafka import Broker
with Broker(pathlib.Path(sys.argv[1]), int(sys.argv[2])) as broker:
    print(broker.pid, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def java():
    need(bool(os.environ.get("JAVA_HOME") or shutil.which("java")), "a local Kafka needs Java 17 or later")


@pytest.fixture
def published_jar(tmp_path, monkeypatch):
    """The one file of a Maven repository on loopback, which takes the place of the usual one."""
    path = tmp_path / "repository/shop/till/1.0" / JAR.name
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "repository")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        repositories = {"test": f"http://127.0.0.1:{server.server_port}"}
        monkeypatch.setattr(jgo.maven, "MavenContext", partial(jgo.maven.MavenContext, remote_repos=repositories))
        yield path
        server.shutdown()


@contextmanager
def broker_in_another_process(folder, port):
    command = [sys.executable, "-c", PARENT, folder, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as parent:
        yield parent, psutil.Process(int(parent.stdout.readline()))


def ends(process):
    """A zombie has ended: in a container, nothing may be there to reap it."""
    deadline = time.monotonic() + 10
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
                return False
            time.sleep(0.02)
    return True


def create_topic(address):
    admin = AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic("orders", 1)])["orders"].result(30)


def publish(address, value):
    producer = Producer({"bootstrap.servers": address, "message.max.bytes": 5_000_000, "enable.idempotence": True})
    errors = []
    producer.produce("orders", value, on_delivery=lambda error, _: errors.append(error))
    producer.flush(30)
    assert errors == [None]


def read(address, count):
    consumer = Consumer({"bootstrap.servers": address, "group.id": "reader", "auto.offset.reset": "earliest"})
    try:
        consumer.subscribe(["orders"])
        return [message.value() for message in consumer.consume(count, 30)]
    finally:
        consumer.close()


def refusal(action):
    with pytest.raises(SetupError) as raised:
        action()
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_a_jar_is_fetched_once(published_jar, tmp_path):
    [path] = fetch([JAR], tmp_path / "cache")
    published_jar.unlink()
    assert fetch([JAR], tmp_path / "cache") == [path]
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize("served", [b"another jar", CONTENT[:9]])
def test_a_wrong_or_half_download_is_not_kept(published_jar, tmp_path, served):
    published_jar.write_bytes(served)
    assert "pinned SHA-256" in refusal(lambda: fetch([JAR], tmp_path / "cache"))
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_jar_damaged_in_the_cache_is_fetched_again(published_jar, tmp_path):
    [path] = fetch([JAR], tmp_path / "cache")
    path.write_bytes(b"damaged")
    fetch([JAR], tmp_path / "cache")
    assert path.read_bytes() == CONTENT


def test_rival_fetchers_all_get_a_whole_jar(published_jar, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        contents = pool.map(lambda _: fetch([JAR], tmp_path / "cache")[0].read_bytes(), range(4))
        assert list(contents) == [CONTENT] * 4
    assert [path.name for path in (tmp_path / "cache").iterdir()] == [JAR.name]


def test_a_jar_that_cannot_be_fetched_is_named(published_jar, tmp_path):
    published_jar.unlink()
    assert f"Could not fetch {JAR.name}" in refusal(lambda: fetch([JAR], tmp_path / "cache"))


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jgo.maven", None)
    assert "counterfoil[local-kafka]" in refusal(lambda: fetch([JAR], tmp_path))


def test_without_java_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install Java 17 or later" in refusal(Broker(tmp_path, free_port()).start)


@pytest.mark.parametrize(("version", "major"), [("1.8.0_402", 8), ("11.0.22", 11)])
def test_an_old_java_is_named(tmp_path, monkeypatch, version, major):
    old = tmp_path / "bin/java"
    old.parent.mkdir()
    old.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    old.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert f"{old} is Java {major}. Install" in refusal(Broker(tmp_path, free_port()).start)


def test_a_port_in_use_is_named(java, tmp_path):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        assert f"Port {port} is in use" in refusal(Broker(tmp_path, port).start)


@pytest.mark.slow
def test_a_broker_that_dies_at_start_says_why(java, tmp_path):
    message = refusal(Broker(tmp_path, free_port(), {"metric.reporters": "no.such.Reporter"}).start)
    assert "no.such.Reporter" in message
    assert "no.such.Reporter" in (tmp_path / "broker.log").read_text()


@pytest.mark.slow
def test_a_broker_keeps_to_loopback_holds_its_folder_and_leaves_no_process(java, tmp_path):
    with Broker(tmp_path, free_port()) as broker:
        jvm = psutil.Process(broker.pid)
        [watcher] = jvm.children()
        assert [c.laddr.ip for c in jvm.net_connections() if c.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2
        assert "Another Kafka is using" in refusal(Broker(tmp_path, free_port()).start)
    assert not jvm.is_running()
    assert ends(watcher)


@pytest.mark.slow
def test_a_restart_on_another_port_keeps_the_data(java, tmp_path):
    folder, large = tmp_path / "Zoë's kafka 🧾", os.urandom(4 * 1024 * 1024)
    with Broker(folder, free_port()) as broker:
        create_topic(broker.address)
        publish(broker.address, large)
    with Broker(folder, free_port()) as broker:
        assert read(broker.address, 1) == [large]


@pytest.mark.slow
def test_the_broker_ends_when_its_parent_alone_is_killed(java, tmp_path):
    with broker_in_another_process(tmp_path, free_port()) as (parent, jvm):
        parent.kill()
        assert ends(jvm)


@pytest.mark.slow
def test_a_restart_at_once_after_killing_the_process_group_keeps_the_data(java, tmp_path):
    broker = Broker(tmp_path, free_port())
    with broker_in_another_process(tmp_path, broker.port) as (parent, _):
        create_topic(broker.address)
        publish(broker.address, b"first")
        os.killpg(parent.pid, signal.SIGKILL)
    with broker:
        assert read(broker.address, 1) == [b"first"]


@pytest.mark.slow
def test_a_cluster_outlives_its_leader_which_can_start_again(java, tmp_path):
    brokers = cluster(tmp_path, [free_port() for _ in range(3)])
    addresses = ",".join(broker.address for broker in brokers)
    with ExitStack() as stack:
        for broker in brokers:
            stack.callback(broker.stop)
            broker.launch()
        for broker in brokers:
            broker.wait()
        create_topic(addresses)
        publish(addresses, b"before")
        topics = AdminClient({"bootstrap.servers": addresses}).list_topics(timeout=30).topics
        leader = brokers[topics["orders"].partitions[0].leader - 1]
        os.kill(leader.pid, signal.SIGKILL)
        publish(addresses, b"after")
        leader.start()
        assert read(leader.address, 2) == [b"before", b"after"]
