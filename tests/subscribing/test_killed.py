"""A subscriber that is killed in mid-stream and started again misses nothing."""

import json
import sys
from pathlib import Path

from counterfoil.demo.process import until
from tests.support.ledgers import on_kafka

KEYS = [f"key-{number}" for number in range(30)]


def propose(scene, keys):
    for key in keys:
        scene.agent.propose(scene.read(key))


def test_on_sse(scene, subscribe, tmp_path):
    def keys(lines):
        return [json.loads(line)["data"]["key"] for line in lines if line.endswith("\n")]

    place = tmp_path / "place"
    propose(scene, KEYS[:1])
    first = subscribe("--json", "--place", place)
    heard = keys([first.stdout.readline()])
    until(place.exists)
    propose(scene, KEYS[1:10])
    heard += keys([first.stdout.readline()])
    propose(scene, KEYS[10:20])
    first.kill()
    heard += keys(first.stdout)
    propose(scene, KEYS[20:])
    again = keys(subscribe("--json", "--place", place, "--once").stdout)

    assert {*heard, *again} == set(KEYS)
    assert KEYS[0] not in again


@on_kafka
def test_on_kafka(scene, spawn):
    ledger = scene.ledger
    consumer = [sys.executable, Path(__file__).with_name("consumer.py"), ledger.kafka, f"{ledger.prefix}.outcomes"]
    propose(scene, KEYS[:1])
    first = spawn(*consumer, scene.agent.name, KEYS[15])
    heard = {first.stdout.readline().strip()}
    assert heard == {KEYS[0]}
    propose(scene, KEYS[1:20])
    heard |= {line.strip() for line in iter(first.stdout.readline, "stalled\n")}
    first.kill()
    propose(scene, KEYS[20:])

    second, again = spawn(*consumer, scene.agent.name, ""), set()
    while heard | again != set(KEYS):
        line = second.stdout.readline()
        assert line, second.stderr.read()
        again.add(line.strip())
    assert KEYS[15] in again
    assert KEYS[0] not in again
