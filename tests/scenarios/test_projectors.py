"""Each layer's projector runs, fails and rebuilds alone, and no action waits for one."""

import shutil
import sqlite3
from contextlib import closing, contextmanager

import psutil

from counterfoil.demo.process import until
from tests.support.ledgers import counterfoil, on_kafka

LAYERS = ["request", "confirmation", "reconciliation"]


def projector(ledger, name):
    def running():
        children = psutil.Process(ledger.child.pid).children(recursive=True)
        return [
            child
            for child in children
            if child.status() != psutil.STATUS_ZOMBIE and f"serve {name}" in " ".join(child.cmdline())
        ]

    [process] = until(running, f"the {name} projector")
    return process


@contextmanager
def stopped(ledger, *names):
    processes = [projector(ledger, name) for name in names]
    try:
        for process in processes:
            process.suspend()
        yield processes
    finally:
        for process in filter(psutil.Process.is_running, processes):
            process.resume()


def table(ledger, layer):
    with closing(sqlite3.connect(ledger.data / "layers" / f"{layer}.db")) as tables:
        return dict(tables.execute(f"SELECT id, doc FROM {layer}"))


def caught_up(scene):
    scene.admin.evidence(scene.agent.propose(scene.read("read")).id)


@on_kafka
def test_actions_go_on_without_a_projector_and_evidence_says_which_layer_is_behind(scene):
    caught_up(scene)
    with stopped(scene.ledger, "reconciliation") as [process]:
        credit = scene.agent.propose(scene.credit("credit"))
        path = f"/v1/actions/{credit.id}/evidence"
        until(lambda: scene.agent.get(path)["behind"] == ["reconciliation"])
        evidence = scene.agent.get(path)
        process.kill()
    write = scene.agent.propose(scene.update("write"))

    assert (evidence["request"]["role"], evidence["reconciliation"]) == ("support", {"behind": True})
    for action in credit, write:
        assert str(scene.shop.operation(action.id)) == "1 call, 1 effect"
        assert scene.agent.evidence(action.id)["reconciliation"]["outcome"] == "executed"


@on_kafka
def test_b1_the_report_lists_a_call_with_every_projector_stopped(scene):
    caught_up(scene)
    with stopped(scene.ledger, *LAYERS, "outcomes"):
        write = scene.in_flight(scene.update("write"))
        report = scene.admin.post("/v1/revocations", {"actor": scene.agent.name, "role": "support"})
        write.proceed()
        assert scene.admin.follow(write.id).outcome == "executed"
    assert [each["id"] for each in report["in_flight"]] == [write.id]


def test_rebuilding_gives_each_layer_the_same_content(own_scene):
    scene, ledger = own_scene, own_scene.ledger
    credit = scene.in_flight(scene.credit("credit"))
    scene.agent.do("cancel", credit.id)
    scene.agent.do("reconcile", credit.id)
    scene.agent.follow(credit.id)
    undo = scene.lead.do("undo", scene.agent.propose(scene.update("write")).id)
    waiting = scene.agent.propose(scene.email("email"))
    before = {action: scene.admin.evidence(action) for action in (credit.id, undo.id, undo.compensates, waiting.id)}
    tables = {layer: table(ledger, layer) for layer in LAYERS}
    assert all(credit.id in content for content in tables.values())

    for layer in LAYERS:
        with closing(sqlite3.connect(ledger.data / "layers" / f"{layer}.db")) as damaged, damaged:
            damaged.execute(f"DELETE FROM {layer} WHERE id = ?", [credit.id])
    assert counterfoil(ledger, "rebuild", *ledger.where).returncode == 0
    assert {action: scene.admin.evidence(action) for action in before} == before
    assert {layer: table(ledger, layer) for layer in LAYERS} == tables

    ledger.stop()
    shutil.rmtree(ledger.data / "layers")
    assert counterfoil(ledger, "rebuild", *ledger.where).returncode == 0
    assert {layer: table(ledger, layer) for layer in LAYERS} == tables
