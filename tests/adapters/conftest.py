from importlib import import_module

import pytest

from counterfoil import Client
from counterfoil.demo.process import until
from counterfoil.demo.scene import Scene


@pytest.fixture
def run(framework):
    return import_module(f"tests.adapters.in_{framework}").run


@pytest.fixture
def scene(embedded_ledger, shop):
    scene = Scene(embedded_ledger, shop)
    for actor in scene.agent, scene.lead:
        scene.admin.post("/v1/grants", {"actor": actor.name, "role": "own"})
    return scene


@pytest.fixture
def agent(scene):
    with Client(scene.ledger.url, scene.agent.token) as client:
        yield client


@pytest.fixture
def lead(scene):
    with Client(scene.ledger.url, scene.lead.token) as client:
        yield client


@pytest.fixture
def actions(agent, scene):
    """The agent's actions, once the listing has so many."""

    def actions(count=1, **filters):
        def listed():
            return agent.actions(principal=scene.agent.name, **filters).items

        until(lambda: len(listed()) == count, f"{count} actions with {filters}")
        return listed()

    return actions
