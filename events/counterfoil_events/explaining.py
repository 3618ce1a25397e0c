"""A tool's declaration in plain words."""

from counterfoil_events.templates import holes
from counterfoil_events.tool import Tool
from counterfoil_events.values import ActionClass, show_duration

CLASSES = {
    ActionClass.READ: "It changes nothing.",
    ActionClass.IDEMPOTENT: "The target promises one effect, however often it is sent.",
    ActionClass.REVERSIBLE: "It can be undone, which restores the state before it.",
    ActionClass.COMPENSABLE: "It can be corrected, but it stays on the target's record.",
    ActionClass.IRREVERSIBLE: "It cannot be undone.",
}


def route(tool: Tool) -> str:
    match tool.action_class:
        case ActionClass.READ | ActionClass.IDEMPOTENT:
            return "Runs when the caller's role allows it."
        case ActionClass.REVERSIBLE if tool.precondition and tool.compensation_tested:
            return "Runs alone if the proposal states the record's present version. Without one it waits for a person."
        case ActionClass.REVERSIBLE:
            lacks = "no precondition query" if tool.compensation_tested else "no tested compensation"
            return f"Always waits for a person, because it has {lacks}."
        case ActionClass.COMPENSABLE if tool.auto_approve:
            return f"Runs alone when {tool.auto_approve}. Otherwise it waits for a person."
    return "Always waits for a person."


def if_the_reply_is_lost(tool: Tool) -> str:
    if tool.action_class is ActionClass.READ:
        return "Proposing it again reads again."
    if not tool.status:
        return "It stays unknown." if tool.call else "The caller's status function is asked when it calls again."
    times = ", ".join(map(show_duration, tool.reconcile_after))
    asked = f"The ledger asks the target after {times}" if times else "The target is asked when someone retries or asks"
    return f"{asked}. A no counts only {show_duration(tool.settle_lag)} after the call has ended."


def why_it_could_stay_unknown(tool: Tool) -> str | None:
    """Even with a target that is up and honest."""
    if tool.action_class is ActionClass.READ:
        return None
    if not tool.status and not tool.call:
        return "Its caller runs it, so only a status function in the caller can tell."
    if not tool.status and tool.dedupe_window:
        return f"It has no status query, and may be sent again only for {show_duration(tool.dedupe_window / 2)}."
    if not tool.status:
        return "It has no status query. Only an admin's release can close it, and the outcome stays unknown."
    if tool.answer.executed and not tool.answer.not_executed:
        return "It has answer.executed and no answer.not_executed, so a call that never landed may never be released."
    if tool.answer.not_executed and not tool.answer.executed:
        return "It has answer.not_executed and no answer.executed, so a call that landed may never be settled."
    if not (tool.answer.executed or any(holes([tool.status, tool.headers], "path"))):
        return "Its status query does not say which action it asks about."
    return None
