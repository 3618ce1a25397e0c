import pytest

from counterfoil import Client


@pytest.fixture
def connect(scene):
    """A client for an actor, who also gets the tools that callers run."""
    clients = []

    def connect(actor, **options):
        scene.admin.post("/v1/grants", {"actor": actor.name, "role": "own"})
        clients.append(Client(scene.ledger.url, actor.token, **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def agent(connect, scene):
    return connect(scene.agent)


@pytest.fixture
def lead(connect, scene):
    return connect(scene.lead)
