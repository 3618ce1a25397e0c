"""An action's three layers, each under its own question and above what it does not prove."""

from shutil import get_terminal_size

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table

from counterfoil.reporting.layers import Layer, sheet
from counterfoil.reporting.layout import facts, phrase, text
from counterfoil_events.values import Json

ROOM_FOR_THREE = 120  # columns


def three_layers(evidence: Json) -> RenderableType:
    conflict, about, layers, advice = sheet(evidence)
    side_by_side = get_terminal_size().columns >= ROOM_FOR_THREE
    tables = [_table(layers)] if side_by_side else [_table([layer]) for layer in layers]
    first = [Panel(conflict, title="Conflict", title_align="left", style="bold red")] if conflict else []
    return Group(*first, facts(about), *tables, advice)


def _table(layers: list[Layer]) -> Table:
    table = Table(*map(_column, layers), box=box.ROUNDED, expand=True, show_footer=True)
    table.add_row(*(Group(*filter(None, [text(layer.warning, "yellow")]), facts(layer.facts)) for layer in layers))
    return table


def _column(layer: Layer) -> Column:
    heading = phrase(text(layer.title, "bold"), text(layer.question, "not bold"), between="\n")
    return Column(heading, text(layer.limit, "italic not bold"), ratio=1)
