import subprocess
from contextlib import ExitStack

import pytest

from counterfoil.demo.process import COUNTERFOIL


@pytest.fixture
def spawn():
    """Starts a command whose output is read as text. It is killed when the test ends."""
    with ExitStack() as stack:

        def spawn(*command, env=None):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            child = stack.enter_context(subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield spawn


@pytest.fixture
def subscribe(scene, spawn):
    """Starts `counterfoil subscribe` as the scene's agent."""
    env = scene.ledger.env | {"COUNTERFOIL_URL": scene.ledger.url, "COUNTERFOIL_TOKEN": scene.agent.token}
    return lambda *options, **variables: spawn(*COUNTERFOIL, "subscribe", *options, env=env | variables)
