"""A run is its steps' actions. It is never atomic, so its status says how much of it stands."""

from typing import Literal

from counterfoil_events.values import UNDO_OPEN, Outcome, RevokeWindow, Status
from counterfoil_events.views import ActionView


def run_status(steps: list[ActionView]) -> Literal["done", "partial", "unknown", "blocked", "failed"]:
    steps = [step for step in steps if step.code != "superseded"]
    if any(step.outcome is Outcome.UNKNOWN or step.conflict or step.revoke_window in UNDO_OPEN for step in steps):
        return "unknown"
    if any(step.status in (Status.PENDING, Status.APPROVED) for step in steps):
        return "blocked"
    standing = [
        step.outcome is Outcome.EXECUTED and step.revoke_window in (None, RevokeWindow.FAILED) for step in steps
    ]
    if not any(standing):
        return "failed"
    return "done" if all(standing) else "partial"
