"""The real command, in an empty folder, with nothing of the user's own ledgers in reach."""

import os
import subprocess

import pytest

from counterfoil.demo.process import COUNTERFOIL


@pytest.fixture
def ledger(embedded_ledger):
    """The command line speaks only HTTP, so one log is enough."""
    return embedded_ledger


@pytest.fixture
def home(tmp_path):
    """An environment whose default data folder is the test's own."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("COUNTERFOIL_", "FORCE_COLOR"))}
    return kept | {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path / "share"), "COLUMNS": "140"}


@pytest.fixture
def command(home, tmp_path):
    def command(*arguments, exits=0, stdin="", **env):
        given = {"input": stdin, "env": home | env, "cwd": tmp_path, "encoding": "utf-8"}
        done = subprocess.run([*COUNTERFOIL, *map(str, arguments)], capture_output=True, timeout=60, **given)
        assert done.returncode == exits, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return command


@pytest.fixture
def cli(command, scene):
    """As the local admin, or `by` another actor."""

    def cli(*arguments, by=None, **options):
        if by:
            return command(*arguments, COUNTERFOIL_URL=scene.ledger.url, COUNTERFOIL_TOKEN=by.token, **options)
        return command(*arguments, "--data", scene.ledger.data, **options)

    return cli
