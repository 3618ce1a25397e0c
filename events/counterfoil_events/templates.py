"""Templates for URLs, headers and bodies. A value stays data: it is put in once, escaped for its place."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from counterfoil_events.refusals import Refusal
from counterfoil_events.strict_json import canonical
from counterfoil_events.values import Json

NAMES = ("id", "key", "target", "payload", "record", "version", "prior", "original")
HOLE = re.compile(r"\$\{(?P<variable>\w+)\}|\{(?P<literal>\{[\w.-]+\})\}|\{(?P<path>[^\W\d][\w.-]*)\}")
_PLAIN = re.compile(r"[A-Za-z0-9_-]+")
LATER: Any = object()  # a value that is not read yet, and counts as present
Variables = Mapping[str, str] | None  # None tries a template without its credentials


@lru_cache(maxsize=4096)
def _parse(template: str) -> tuple[tuple[str, str], ...]:
    """Pieces of a template, each a kind (literal, variable or path) and its text."""
    pieces, start = [], 0
    for hole in HOLE.finditer(template):
        assert hole.lastgroup
        pieces += [("literal", template[start : hole.start()]), (hole.lastgroup, hole[hole.lastgroup])]
        start = hole.end()
    return tuple(piece for piece in (*pieces, ("literal", template[start:])) if piece[1])


def holes(template: Any, kind: str) -> Iterator[str]:
    """The paths or the variables that a template, or a tree of them, names."""
    if isinstance(template, str):
        yield from (text for found, text in _parse(template) if found == kind)
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from holes(item, kind)


def look_up(path: str, names: Json) -> Any:
    value: Any = names
    for part in path.split("."):
        if value is LATER:
            break
        if isinstance(value, list) and part.isdecimal() and len(part) < 10 and int(part) < len(value):
            value = value[int(part)]
        elif isinstance(value, dict) and part in value:
            value = value[part]
        else:
            raise Refusal("template_unfilled", f"the tool needs {path}, which this action does not have")
    return value


def as_text(value: Any) -> str:
    if value is LATER:
        return "later"
    return str(value) if type(value) in (str, int) else canonical(value).decode()


def _fill(template: str, names: Json, variables: Variables, escape: Callable[[str, Any, str], str]) -> str:
    filled = ""
    for kind, text in _parse(template):
        if kind == "literal":
            filled += text
        elif kind == "path":
            filled += escape(text, look_up(text, names), filled)
        elif variables is not None:
            if not variables.get(text):
                raise Refusal("template_unfilled", f"the variable {text} is not set where the ledger runs")
            filled += variables[text].strip()
    return filled


def _in_url(path: str, value: Any, before: str) -> str:
    """Some servers decode a path before they resolve it, so escaping `..` would not be enough."""
    text = as_text(value)
    if value is not None and _PLAIN.fullmatch(text):
        return text
    if "?" not in before and (value is None or not text or {".", ".."} & set(text.replace("\\", "/").split("/"))):
        raise Refusal("template_unfilled", f"{path} is {text[:80]!r}, which cannot stand in a URL's path")
    return quote(text, safe="")


def _in_header(path: str, value: Any, _: str) -> str:
    text = as_text(value)
    if not (text.isascii() and text.isprintable()):
        raise Refusal("template_unfilled", f"{path} cannot stand in a header: it is not printable ASCII")
    return text


def fill_url(template: str, names: Json, variables: Variables) -> str:
    return _fill(template, names, variables, _in_url)


def fill_header(template: str, names: Json, variables: Variables) -> str:
    return _fill(template, names, variables, _in_header)


def fill_body(template: Any, names: Json) -> Any:
    """A string that is one hole and nothing else keeps the value's type."""
    if isinstance(template, dict):
        return {key: fill_body(item, names) for key, item in template.items()}
    if isinstance(template, list):
        return [fill_body(item, names) for item in template]
    if not isinstance(template, str):
        return template
    match _parse(template):
        case [("path", path)]:
            value = look_up(path, names)
            return None if value is LATER else value
    return _fill(template, names, None, lambda _, value, __: as_text(value))


def fill_form(template: Any, names: Json, field: str = "") -> Iterator[tuple[str, str]]:
    """Tables and arrays of the template become `a[b]` fields. A value never becomes more than one field."""
    if isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            yield from fill_form(item, names, f"{field}[{key}]" if field else str(key))
    else:
        yield field, as_text(fill_body(template, names))
