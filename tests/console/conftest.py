import pytest


@pytest.fixture
def ledger(embedded_ledger):
    return embedded_ledger
