import pytest


@pytest.fixture
def send(scene):
    """A request as the scene's agent, with the response as it came."""

    def send(method, path, **options):
        headers = {"authorization": f"Bearer {scene.agent.token}"}
        return scene.ledger.http.request(method, path, **{"headers": headers} | options)

    return send
