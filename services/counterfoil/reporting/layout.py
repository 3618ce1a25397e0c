"""Laying answers out with Rich. Every value passes through `text`, so nothing in it is markup or an escape."""

import json
import sys
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from counterfoil.reporting.inert import inert

COLOURS = {
    **dict.fromkeys(("settled", "executed", "done"), "green"),
    **dict.fromkeys(("pending", "approved", "blocked", "requested"), "cyan"),
    **dict.fromkeys(("unknown", "closed_unknown", "abandoned", "partial"), "yellow"),
    **dict.fromkeys(("refused", "rejected", "conflict"), "red"),
}


def show(words: RenderableType, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    console = Console(file=stream)
    with console.capture() as capture:
        console.print(words, soft_wrap=isinstance(words, Text))
    lines = "\n".join(line.rstrip(" ") for line in capture.get().splitlines())
    print(lines.encode(console.encoding, "backslashreplace").decode(console.encoding), file=stream, flush=True)


def text(value: Any, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    return Text(inert("" if value is None else str(value)), style, overflow="fold")


def word(value: str | None) -> Text:
    """One of the ledger's own words, in its colour."""
    return text(value, COLOURS.get(value or "", ""))


def phrase(*parts: Any, between: str = ", ") -> Text:
    """Leaves out the parts that are empty."""
    return Text(between, overflow="fold").join(text(part) for part in parts if part)


def document(value: Any) -> Text | None:
    if value is None:
        return None
    return phrase(*json.dumps(value, indent=2, ensure_ascii=False).split("\n"), between="\n")


def moment(value: str | None) -> str | None:
    return value and f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def facts(rows: Iterable[tuple[str, Any]]) -> Table:
    """Labels and their values, without those that have none."""
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, value in rows:
        if value is not None and value != Text(""):
            grid.add_row(text(label), text(value))
    return grid


def table(headings: Iterable[str], rows: Iterable[Iterable[Any]], *, whole: Iterable[str] = ()) -> Table:
    """The columns in `whole` are never folded."""
    columns = (Column(heading, overflow="fold", no_wrap=heading in whole) for heading in headings)
    laid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        laid.add_row(*map(text, row))
    return laid
