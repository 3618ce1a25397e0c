"""How an action stands, in a person's words. An outcome that is unknown is never called anything else."""

from typing import NamedTuple

from counterfoil.reporting.layout import document, moment
from counterfoil_events.values import Json

__all__ = ["document", "moment", "standing"]


class Standing(NamedTuple):
    label: str
    tone: str
    meaning: str


UNCLAIMED = {
    "pending": Standing("Waiting for approval", "cyan", "Nothing is sent until a person approves it."),
    "approved": Standing("Approved", "cyan", "It has not been sent yet."),
}
UNDOING = {
    "undone": Standing("Executed, then undone", "plain", "The state before it was restored."),
    "corrected": Standing("Executed, then corrected", "plain", "Both effects stay on the target's record."),
    "unacknowledged": Standing("Executed, undo asked", "yellow", "Nothing shows yet that the undo has arrived."),
    "awaiting_target": Standing("Executed, undo asked", "yellow", "The undo arrived, and has no final answer yet."),
    "failed": Standing("Executed, not undone", "red", "The undo did not run, so the effect stands."),
}


def standing(action: Json) -> Standing:
    status, outcome = action["status"], action["outcome"]
    if action["conflict"]:
        return Standing("Conflict", "red", "The target has said both that this happened and that it did not.")
    if outcome == "executed":
        return UNDOING.get(action["revoke_window"]) or Standing("Executed", "green", "The target says that it landed.")
    if outcome == "unknown" and action["disposition"]:
        return Standing("Closed, outcome unknown", "yellow", "It may have happened. Its key never runs again.")
    if outcome == "unknown" and action["in_flight"]:
        return Standing("In flight", "cyan", "The call is still open, so its outcome is unknown.")
    if outcome == "unknown":
        return Standing("Outcome unknown", "yellow", "It may have happened. Only the target can say.")
    if status == "released":
        again = (
            ". It was cancelled, so another attempt waits for a person"
            if action["cancel"]
            else ", and may be proposed again"
        )
        return Standing("Not executed", "plain", f"It had no effect{again}.")
    return UNCLAIMED.get(status) or Standing(status.title(), "plain", "This attempt was never sent.")
