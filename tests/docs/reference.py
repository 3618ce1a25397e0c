"""python -m tests.docs.reference writes docs/reference.md from the code."""

import inspect
from pathlib import Path

from counterfoil_events import action_events, ledger_events  # noqa: F401 - they register their types
from counterfoil_events.event import EVENT_TYPES, Event
from counterfoil_events.refusals import CODES

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
HEAD = """\
# Codes and events

This page is generated from the code. So are `/openapi.json`, `counterfoil schemas` and each command's `--help`.

## Error codes

| Code | HTTP | What to do |
|---|---|---|
"""
EVENTS = """
## Events

Each also has its `subject`, `sequence` and `time`, and the first of a decision names the `command` that caused it.

| Type | Fields | Note |
|---|---|---|
"""


def _row(kind):
    fields = ", ".join(f"`{name}`" for name in kind.model_fields if name not in Event.model_fields)
    note = " ".join(inspect.cleandoc(vars(kind).get("__doc__") or "").split())
    return f"| `{kind.type}` | {fields} | {note} |\n"


def page():
    codes = (f"| `{code}` | {status} | {remedy} |\n" for code, (status, remedy) in sorted(CODES.items()))
    return "".join([HEAD, *codes, EVENTS, *(_row(kind) for _, kind in sorted(EVENT_TYPES.items()))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
