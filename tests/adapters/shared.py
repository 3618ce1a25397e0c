"""One agent, written in each framework. Its effects are lines in a file, which the ledger knows nothing of."""

import json
import os
import shutil
import signal
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

os.environ |= {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@dataclass
class Task:
    """The model calls `tool` once a turn, with each of `amounts`, and then stops."""

    folder: Path
    tool: str
    amounts: list
    call_id: str = ""
    trouble: str = ""
    ticket: str = "ticket-7"
    more: dict = field(default_factory=dict)

    def next_call(self, results):
        """Its arguments and its id, or None."""
        (self.folder / "told").write_text(json.dumps(results))
        if len(results) < len(self.amounts):
            return {"amount": self.amounts[len(results)], **self.more}, self.call_id or os.urandom(4).hex()
        return None

    def act(self, amount: int):
        if self.trouble == "declined":
            raise PermissionError
        with (self.folder / "effects").open("a") as file:
            print(amount, file=file)
        if self.trouble == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.trouble == "raises":
            raise TimeoutError("secret")
        return {"paid": amount, "on": date(2030, 1, 2), "nth": len(self.effects)}

    @property
    def effects(self):
        file = self.folder / "effects"
        return list(map(int, file.read_text().split())) if file.exists() else []

    @property
    def told(self):
        """The tool's results, as the model last saw them."""
        return json.loads((self.folder / "told").read_text())


def resumed_twice(run, agent, lead, actions, folder, **options):
    """Two copies of one paused run. Only the first to resume may have an effect."""
    first, second = (Task(folder / name, "own_mail", [70]) for name in "ab")
    first.folder.mkdir()
    assert run(first, agent, **options)
    shutil.copytree(first.folder, second.folder)
    lead.approve(*actions(status="pending"), wait=0)
    assert not run(first, agent, **options)
    assert not run(second, agent, **options)
    return first, second
