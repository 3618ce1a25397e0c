"""PostgreSQL fails under load. No action waits for it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event
from time import monotonic

import pytest

from counterfoil.demo.process import until
from counterfoil.demo.scene import Scene
from tests.support.ledgers import counterfoil, ledger_for, refused

pytestmark = pytest.mark.xdist_group("storage")
LAYERS = ["request", "confirmation", "reconciliation"]
MOST_ACTIONS = 900
SLOWEST_SECONDS = 2.5  # half of what one read of a frozen server takes


@contextmanager
def load(scene):
    """Yields the actions so far, and how long each took."""
    done, enough, agent = {}, Event(), scene.agent

    def work():
        for number in count():
            if number == MOST_ACTIONS or enough.wait(0.03):
                return
            began, action = monotonic(), agent.propose(scene.read(f"read {number}"))
            assert action.outcome == "executed"
            done[action.id] = monotonic() - began

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield done
        finally:
            enough.set()
            working.result()


def one_more(done):
    before = len(done)
    until(lambda: len(done) > before + 1, "actions to go on")
    return list(done)[-1]


def everything_says_behind(scene, action):
    def checkpoints():
        with refused("layer_behind"):
            scene.admin.get("/v1/checkpoints")

    with ThreadPoolExecutor(4) as pool:
        signing = pool.submit(checkpoints)
        evidence, *pages = pool.map(scene.admin.get, [f"/v1/actions/{action}/evidence", "/v1/actions", "/v1/outcomes"])
        signing.result()
    assert (evidence["behind"], evidence["request"]) == (LAYERS, {"behind": True})
    assert evidence["action"]["outcome"] == "executed"
    assert [page["behind"] for page in pages] == [True, True]


@pytest.mark.parametrize("log", ["embedded", "kafka"])
def test_actions_go_on_without_postgresql_and_the_layers_catch_up_whole(request, log, postgres, shop, tmp_path):
    ledger = ledger_for(shop, tmp_path, request.getfixturevalue("kafka") if log == "kafka" else None)
    ledger.env["COUNTERFOIL_DATABASE"] = postgres.url
    with ledger:
        scene = Scene(ledger, shop)
        with load(scene) as done:
            scene.admin.evidence(one_more(done))
            if log == "embedded":  # where the projectors share the ledger's event loop
                with postgres.frozen():
                    everything_says_behind(scene, one_more(done))
                scene.admin.evidence(one_more(done))
            postgres.stop()
            try:
                everything_says_behind(scene, one_more(done))
            finally:
                postgres.start()
            one_more(done)
        assert max(done.values()) < SLOWEST_SECONDS

        page = until(lambda: not (page := scene.admin.get("/v1/actions", limit=1000))["behind"] and page)
        assert [action["id"] for action in page["items"]] == list(done)
        assert sorted(each["subject"] for each in scene.admin.get("/v1/outcomes")["items"]) == sorted(done)
        for evidence in map(scene.admin.evidence, done):
            assert (evidence["request"]["decision"], evidence["reconciliation"]["outcome"]) == ("claimed", "executed")
        assert scene.admin.get("/v1/checkpoints")["checkpoints"]

        output = ledger.output.read_text()
        assert "projector is waiting: PostgreSQL" in output
        assert not any(word in output for word in (postgres.password, "Traceback", "will be started again"))
        assert not list((ledger.data / "layers").iterdir())
        if log == "embedded":
            assert counterfoil(ledger, "rebuild", *ledger.where).returncode == 0
            assert scene.admin.get("/v1/actions", limit=1000) == page
            with postgres.frozen():
                scene.agent.propose(scene.read("the projectors now wait for an answer"))
                ledger.stop()
            assert ledger.child.returncode == 0
