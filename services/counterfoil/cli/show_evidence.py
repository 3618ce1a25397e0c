"""An action's three layers, each under its own question and above what it does not prove."""

from collections.abc import Iterator
from shutil import get_terminal_size

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table

from counterfoil.cli import show_actions
from counterfoil.cli.layout import document, facts, moment, phrase, text, word
from counterfoil_events.values import Json

ROOM_FOR_THREE = 120  # columns
Rows = Iterator[tuple[str, object]]


def _request(layer: Json) -> Rows:
    yield "decision", phrase(word(layer["decision"]), _after("by", layer["decided_by"]), between=" ")
    yield "because", phrase(layer["code"], layer["detail"], between=": ")
    yield "role", layer["role"]
    yield "grant", _after("revision", layer["grant_revision"])
    yield "delegation", _after("revision", layer["delegation_revision"])
    yield "policy", _after("revision", layer["policy_revision"])
    yield "refused at", _after("revision", layer["refused_at_revision"])
    if layer["approved_at"]:
        yield "approver", phrase(layer["approver"] or "the policy", _after("as", layer["approver_role"]), between=" ")
    for step in ("proposed", "approved", "claimed"):
        yield step, moment(layer[f"{step}_at"])
    for earlier in layer["earlier"]:
        allowed = _after("role", earlier["role"]), _after("policy revision", earlier["policy_revision"])
        yield f"attempt {earlier['attempt']}", phrase(word(earlier["decision"]), earlier["code"], *allowed)
    for refused in layer["refused_commands"]:
        yield "refused", phrase(refused["by"], refused["code"], refused["detail"], between=": ")


def _confirmation(layer: Json) -> Rows:
    yield "state", word(layer["state"] or "nobody asked a call to stop")
    yield "abortable", layer["abortable"]
    yield "reading", word(layer["reading"])
    yield "because", layer["reason"]
    yield "asked by", phrase(layer["requested_by"], layer["on_disconnect"] and "by disconnecting")
    yield "asked", moment(layer["requested_at"])
    yield "stop", {True: "acknowledged", False: "not acknowledged", None: None}[layer["stop_acknowledged"]]
    yield "answer", None if layer["stop_acknowledged"] else layer["stop_answer"]
    yield "concluded", moment(layer["concluded_at"])
    for earlier in layer["earlier"]:
        if earlier["state"]:
            yield f"attempt {earlier['attempt']}", phrase(word(earlier["state"]), earlier["reading"], earlier["reason"])


def _reconciliation(layer: Json) -> Rows:
    yield "outcome", phrase(word(layer["outcome"] or "none: nothing was claimed"), _after("from a", layer["source"]))
    yield "gap", layer["gap"]
    yield "reference", layer["reference"]
    yield "receipt", document(layer["receipt"])
    for call in layer["calls"]:
        yield f"call {call['attempt']}", call["reason"] or "no reply so far"
    if layer["outcome"] == "unknown" and not layer["queries"]:
        yield "queries", "the target was never asked"
    for number, query in enumerate(layer["queries"], 1):
        answer = phrase(word(query["answer"]), query["early"] and "too early to be final")
        asked = moment(query["began"]), f"by {query['asked_by'] or 'the ledger'}"
        yield f"query {number}", phrase(answer, query["reason"], *asked, between="\n")
    if closure := layer["closure"]:
        yield "disposition", word(layer["disposition"])
        yield "closed", phrase(moment(closure["at"]), f"by {closure['by']}", closure["reason"], between="\n")
        yield "note", closure["note"]
        yield "evidence", closure["evidence"]
    yield "undo", phrase(layer["revoke_window"], layer["compensation"], between="\n")


def _after(words: str, value: object) -> str | None:
    return None if value is None else f"{words} {value}"


LAYERS = {
    "request": (_request, "What allowed this call?", "that it ran"),
    "confirmation": (_confirmation, "We asked it to stop: did it?", "that nothing landed"),
    "reconciliation": (_reconciliation, "What does the target say happened?", "that it was allowed"),
}


def three_layers(evidence: Json) -> RenderableType:
    action = evidence["action"]
    columns = [
        (
            phrase(text(name.title(), "bold"), text(question, "not bold"), between="\n"),
            _layer(name, evidence),
            text(f"Does not prove {limit}.", "italic not bold"),
        )
        for name, (_, question, limit) in LAYERS.items()
    ]
    side_by_side = get_terminal_size().columns >= ROOM_FOR_THREE
    tables = []
    for together in [columns] if side_by_side else [[column] for column in columns]:
        headed = (Column(heading, limit, ratio=1) for heading, _, limit in together)
        tables.append(Table(*headed, box=box.ROUNDED, expand=True, show_footer=True))
        tables[-1].add_row(*(body for _, body, _ in together))
    conflict = evidence["reconciliation"].get("conflict") or (action["conflict"] and "the target contradicted itself")
    first = [Panel(text(conflict), title="Conflict", title_align="left", style="bold red")] if conflict else []
    about = facts([*show_actions.summary(action), *show_actions.content(action)])
    return Group(*first, about, *tables, text(action["advice"], "bold"))


def _layer(name: str, evidence: Json) -> RenderableType:
    layer = evidence[name]
    if layer.keys() == {"behind"}:
        return text("Behind: its projector has not reached this action. That is not an empty layer.", "yellow")
    rows = facts(LAYERS[name][0](layer))
    if name in evidence["behind"]:
        return Group(text("Behind: its projector has not caught up, so there may be more.", "yellow"), rows)
    return rows
