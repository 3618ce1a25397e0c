"""Exit codes. They keep apart what a script must not confuse: it did not happen, it waits, and nobody knows."""

from enum import IntEnum

from counterfoil_events.values import Json

BAD_INPUT = ("malformed", "invalid", "too_large", "unauthenticated", "not_found", "policy_invalid", "role_unknown")


class Exit(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    NOT_DONE = 3
    WAITING = 4
    UNKNOWN = 5


def of_action(action: Json) -> Exit:
    """Whether its effect stands."""
    window = action["revoke_window"]
    if action["conflict"] or action["outcome"] == "unknown" or window in ("unacknowledged", "awaiting_target"):
        return Exit.UNKNOWN
    if action["outcome"] == "executed":
        return Exit.NOT_DONE if window in ("undone", "corrected") else Exit.DONE
    return Exit.WAITING if action["status"] in ("pending", "approved") else Exit.NOT_DONE


def of_cancel(action: Json) -> Exit:
    """A cancel has done its work only if there was no effect."""
    if action["conflict"] or action["outcome"] == "unknown":
        return Exit.UNKNOWN
    return Exit.NOT_DONE if action["outcome"] == "executed" else Exit.DONE


def of_problem(problem: Json) -> Exit:
    """A refused attempt does not clear an earlier unknown."""
    action = problem.get("action")
    if problem["code"] == "unavailable" or (
        action and action["status"] == "refused" and action["outcome"] == "unknown"
    ):
        return Exit.UNKNOWN
    return Exit.ERROR if problem["status"] >= 500 or problem["code"] in BAD_INPUT else Exit.NOT_DONE
