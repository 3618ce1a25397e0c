"""Draws the transition table. `python -m tests.docs.diagram` puts the drawing in docs/architecture.md."""

import re
from pathlib import Path

from counterfoil_events.transitions import TRANSITIONS, Phase

PAGE = Path(__file__).parents[2] / "docs/architecture.md"


def redrawn(page):
    """Phases with the same arrow are many, so the names of the events go in a table below."""
    moves = {(before, event, after) for (before, event), after in TRANSITIONS.items() if before is not after}
    arrows = sorted({f"    {before} --> {after}".replace(Phase.NEW, "[*]") for before, _, after in moves})
    rows = sorted({f"| `{after}` | `{event.__name__}` |" for _, event, after in moves})
    lines = ["```mermaid", "stateDiagram-v2", *arrows, "```", "", "| Phase | Entered by |", "|---|---|", *rows]
    start, _, end = re.split(r"(?<=<!-- generated -->\n)((?s:.*))(?=<!-- end -->)", page)
    return start + "\n".join(lines) + "\n" + end


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text("utf-8")), "utf-8")
