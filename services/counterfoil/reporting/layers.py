"""What is said of an action's three layers, on a terminal and on a page alike. Every value is already inert."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.text import Text

from counterfoil.reporting import show_actions
from counterfoil.reporting.layout import document, moment, phrase, text, word
from counterfoil_events.values import Json

Rows = Iterator[tuple[str, object]]
Facts = list[tuple[str, Text]]
# A layer that is behind cannot say these.
NOTHING = NO_CANCEL, NO_CLAIM, NO_QUERY = (
    "nobody asked a call to stop",
    "none: nothing was claimed",
    "the target was never asked",
)


class Layer(NamedTuple):
    title: str
    question: str
    limit: str
    warning: str | None
    facts: Facts


class Sheet(NamedTuple):
    conflict: Text
    """Empty if there is none."""
    about: Facts
    layers: list[Layer]
    advice: Text


def sheet(evidence: Json) -> Sheet:
    action = evidence["action"]
    conflict = evidence["reconciliation"].get("conflict") or (action["conflict"] and "the target contradicted itself")
    about = _given([*show_actions.summary(action), *show_actions.content(action)])
    return Sheet(phrase(conflict), about, [_layer(name, evidence) for name in LAYERS], text(action["advice"], "bold"))


def _layer(name: str, evidence: Json) -> Layer:
    rows, question, limit = LAYERS[name]
    headings = name.title(), question, f"Does not prove {limit}."
    if evidence[name].keys() == {"behind"}:
        return Layer(*headings, "Behind: its projector has not reached this action. That is not an empty layer.", [])
    warning = "Behind: its projector has not caught up, so there may be more." if name in evidence["behind"] else None
    said = (
        (label, "not known yet" if warning and str(value) in NOTHING else value)
        for label, value in rows(evidence[name])
    )
    return Layer(*headings, warning, _given(said))


def _given(rows: Iterable[tuple[str, object]]) -> Facts:
    return [(label, shown) for label, value in rows if (shown := text(value))]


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
    yield "state", word(layer["state"] or NO_CANCEL)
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
    yield "outcome", phrase(word(layer["outcome"] or NO_CLAIM), _after("from a", layer["source"]))
    yield "gap", layer["gap"]
    yield "reference", layer["reference"]
    yield "receipt", document(layer["receipt"])
    for call in layer["calls"]:
        yield f"call {call['attempt']}", call["reason"] or "no reply so far"
    if layer["outcome"] == "unknown" and not layer["queries"]:
        yield "queries", NO_QUERY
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
