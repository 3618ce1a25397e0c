"""One action, or many, for a person to read."""

from shutil import get_terminal_size

from rich.console import Group, RenderableType
from rich.text import Text

from counterfoil.reporting.layout import document, facts, moment, phrase, table, text, word
from counterfoil_events.values import Json

ROOM_FOR_IDS = 130  # columns


def outcome(action: Json) -> Text:
    """With all that qualifies it, a conflict first."""
    window = action["revoke_window"]
    return phrase(
        action["conflict"] and word("conflict"),
        word(action["disposition"] if action["outcome"] == "unknown" and action["disposition"] else action["outcome"]),
        action["in_flight"] and "in flight",
        window and (window if window in ("undone", "corrected") else f"undo {window}"),
    )


def summary(action: Json) -> list[tuple[str, object]]:
    proposer = action["proposer"] != action["principal"] and f"proposed by {action['proposer']}"
    return [
        ("key", text(action["key"], "bold")),
        ("id", action["id"]),
        ("tool", phrase(action["tool"], action["class"])),
        ("target", action["target"]),
        ("principal", phrase(action["principal"], proposer)),
        ("run", action["run"] and phrase(action["run"], action["step"] and f"step {action['step']}")),
        ("undoes", action["compensates"]),
        ("status", phrase(word(action["status"]), action["attempt"] > 1 and f"attempt {action['attempt']}")),
        ("because", phrase(action["code"], action["detail"], between=": ")),
        ("outcome", outcome(action)),
    ]


def content(action: Json) -> list[tuple[str, object]]:
    return [("payload", document(action["payload"])), ("preconditions", document(action["preconditions"] or None))]


def one(action: Json) -> RenderableType:
    rows = [
        *summary(action),
        ("cancel", action["cancel"] and phrase(word(action["cancel"]), "which does not prove that nothing landed")),
        ("replayed", "yes: this started nothing new" if action["replayed"] else None),
        ("expires", moment(action["expires_at"]) if action["status"] in ("pending", "approved") else None),
        ("reference", action["reference"]),
        ("receipt", document(action["receipt"])),
    ]
    return Group(facts(rows), "", text(action["advice"], "bold"))


def many(actions: list[Json]) -> RenderableType:
    headings = ["key", "principal", "tool", "status", "outcome"]
    rows = [[each["key"], each["principal"], each["tool"], word(each["status"]), outcome(each)] for each in actions]
    if get_terminal_size().columns >= ROOM_FOR_IDS:
        headings += ["proposed", "id"]
        rows = [[*row, moment(each["proposed_at"]), each["id"]] for row, each in zip(rows, actions, strict=True)]
    return table(headings, rows, whole=("status", "id"))
