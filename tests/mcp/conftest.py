import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from platformdirs import user_cache_path

from counterfoil.testing import ThrowawayLedger
from tests.support.programs import need

PACKAGE, VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"
POLICY = """
[roles.agent]
tools = ["read_text_file", "write_file", "edit_file", "append"]

[roles.lead]
approves = ["write_file", "edit_file"]

[tools]
read_text_file.class = "read"
write_file.class = "irreversible"
edit_file = { class = "irreversible", timeout = "2s" }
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
    for program in "npm", "node":
        need(program, "it runs the MCP filesystem server")
    cache = user_cache_path("counterfoil", ensure_exists=True) / f"server-filesystem-{VERSION}"
    if not cache.exists():
        with TemporaryDirectory(dir=cache.parent) as folder:
            fresh = Path(folder, "fresh")
            quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run(["npm", "install", "--prefix", fresh, *quiet, f"{PACKAGE}@{VERSION}"], check=True)
            if not cache.exists():
                fresh.rename(cache)
    return ["node", str(cache / "node_modules" / PACKAGE / "dist" / "index.js")]
