import pytest

from tests.cli.conftest import command, home  # noqa: F401


@pytest.fixture
def auditor(scene):
    return scene.add("auditor", "person", "auditor")
