"""A shop, and ledgers in front of it on both logs. Most tests take `scene`, and share one ledger per log."""

import gc
import os

import pytest

from counterfoil.demo.scene import Scene
from counterfoil.demo.shop import Shop
from tests.support.broker import shared_broker
from tests.support.ledgers import ledger_for

gc.set_threshold(50_000)  # each worker loads three agent frameworks
LOGS = ["embedded", "kafka"]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The address of the run's broker."""
    folder = tmp_path_factory.getbasetemp()
    return shared_broker(folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)


@pytest.fixture(scope="session")
def shop():
    with Shop() as shop:
        yield shop


@pytest.fixture(scope="session")
def embedded_ledger(shop, tmp_path_factory):
    with ledger_for(shop, tmp_path_factory.mktemp("embedded")) as ledger:
        yield ledger


@pytest.fixture(scope="session")
def kafka_ledger(shop, tmp_path_factory, kafka):
    with ledger_for(shop, tmp_path_factory.mktemp("kafka"), kafka) as ledger:
        scene = Scene(ledger, shop)
        scene.admin.evidence(scene.agent.propose(scene.read("the projectors have started")).id)
        yield ledger


@pytest.fixture(params=[pytest.param(log, marks=pytest.mark.xdist_group(log)) for log in LOGS])
def ledger(request):
    """A shared ledger. The tests of each log run in one worker, so it starts once."""
    return request.getfixturevalue(f"{request.param}_ledger")


@pytest.fixture
def scene(ledger, shop):
    return Scene(ledger, shop)


@pytest.fixture(params=LOGS)
def own_scene(request, shop, tmp_path):
    """For a test that kills its ledger, restarts it or changes its policy."""
    kafka = request.getfixturevalue("kafka") if request.param == "kafka" else None
    with ledger_for(shop, tmp_path, kafka) as ledger:
        yield Scene(ledger, shop)
