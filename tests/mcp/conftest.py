import pytest

from counterfoil.testing import ThrowawayLedger
from tests.support.programs import npm_package

PACKAGE, VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"
POLICY = """
[roles.agent]
tools = ["read_text_file", "write_file", "edit_file", "append", "put"]

[roles.lead]
approves = ["write_file", "edit_file"]

[tools]
read_text_file.class = "read"
write_file.class = "irreversible"
edit_file = { class = "irreversible", timeout = "2s" }
put = { class = "idempotent", dedupe_window = "1d" }
move_file.class = "read"
append = { class = "compensable", auto_approve = "true", compensation = "write_file", abortable = "yes" }
"""


@pytest.fixture(scope="session")
def governor():
    with ThrowawayLedger(POLICY) as ledger:
        yield ledger


@pytest.fixture(scope="session")
def filesystem():
    """The command that starts the server, which is installed once."""
    cache = npm_package(PACKAGE, VERSION)
    return ["node", str(cache / "node_modules" / PACKAGE / "dist" / "index.js")]
