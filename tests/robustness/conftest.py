import pytest

from counterfoil.demo.scene import Scene
from tests.support.ledgers import ledger_for


@pytest.fixture(scope="module")
def module_scene(shop, tmp_path_factory):
    """On a ledger that only this module uses, and that must print no traceback."""
    with ledger_for(shop, tmp_path_factory.mktemp("robustness")) as ledger:
        yield Scene(ledger, shop)
    assert "Traceback" not in ledger.output.read_text()
