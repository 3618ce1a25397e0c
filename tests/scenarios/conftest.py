import pytest

from tests.support.topics import Topics


@pytest.fixture
def topics(scene):
    return Topics(scene.ledger)
