"""Another process. It imports a framework once, and forks for each run that it reads, so a run can be killed."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from counterfoil import Client
from tests.adapters.shared import Task

for line in sys.stdin:
    framework, connection, task = json.loads(line)
    run = import_module(f"tests.adapters.in_{framework}").run
    if not (child := os.fork()):
        paused = run(Task(**task | {"folder": Path(task["folder"])}), connection and Client(*connection))
        os._exit(3 if paused else 0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
