"""Coverage and the revocation report, as text."""

from rich.console import Group, RenderableType

from counterfoil.reporting.layout import facts, phrase, table, text, word
from counterfoil.reporting.show_evidence import three_layers
from counterfoil.reporting.wording import COVERAGE, GAP_HEADINGS, OPEN_HEADINGS, gap_rows, wording
from counterfoil_events.values import Json


def show_coverage(coverage: Json) -> RenderableType:
    status = coverage["status"]
    heading = phrase(text("Coverage: ", "bold"), word(status), f". {COVERAGE[status]}", between="")
    return Group(heading, table(GAP_HEADINGS, gap_rows(coverage), whole=["gap"])) if coverage["gaps"] else heading


def show_report(report: Json) -> RenderableType:
    said = wording(report)
    lines: list[RenderableType] = [text(said.change), facts(said.about), "", text(said.answer, "bold")]
    lines += ["", text(f"Still open: {len(said.still_open) or 'none'}.", "bold")]
    if said.still_open:
        lines.append(table(OPEN_HEADINGS, said.still_open, whole=["id"]))
    lines += ["", show_coverage(report["coverage"])]
    for heading, calls in said.sections:
        lines += ["", text(heading, "bold yellow"), *(Group("", three_layers(call)) for call in calls)]
    return Group(*lines)
