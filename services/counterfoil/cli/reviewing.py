"""For auditors: what the evidence cannot show, who has reviewed it, and what a revocation left open."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group, RenderableType

from counterfoil.cli.actors import Name
from counterfoil.cli.client import Answer, Principal, Wait, connected
from counterfoil.cli.exits import Exit
from counterfoil.errors import SetupError
from counterfoil.http_client import Api, Problem
from counterfoil.reporting.layout import facts, moment, phrase, text
from counterfoil.reporting.page import report_page
from counterfoil.reporting.terminal import show_coverage, show_report
from counterfoil_events.values import Json

Only = Annotated[str | None, typer.Option(metavar="NAME", help="Only the actions that have this one.")]


@connected
def coverage(api: Api, principal: Only = None, tool: Only = None, run: Only = None) -> Answer:
    """Name every gap in the evidence. Exits 5 unless it is complete."""
    scope = {"principal": principal, "tool": tool, "run": run}
    found = api.get("/v1/coverage", **scope)
    if found["status"] == "complete" and any(scope.values()):
        page = api.get("/v1/actions", limit=1, **scope)
        if not (page["items"] or page["behind"]):
            raise Problem.of("not_found", "no action matches, so there is nothing to cover")
    return Answer(found, show_coverage(found), Exit.DONE if found["status"] == "complete" else Exit.UNKNOWN)


@connected
def report(
    api: Api,
    name: Name,
    revision: Annotated[int | None, typer.Option(min=1, help="Which revocation, if not the latest.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as one HTML page.")] = None,
    wait: Wait = 0,
) -> Answer:
    """Did those calls stop? The calls that a revocation found open, as they stand now."""
    found = api.get("/v1/revocations", actor=name, revision=revision, wait=wait)
    if html:
        html.write_text(report_page(found), "utf-8")
    unknown = found["still_open"] or found["coverage"]["status"] == "unknown"
    return Answer(found, show_report(found), Exit.UNKNOWN if unknown else Exit.DONE)


@connected
def review(
    api: Api,
    actions: Annotated[list[str] | None, typer.Argument(help="Ids or keys, as they stand now.")] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="What you read: the --json of report, evidence or list."),
    ] = None,
    note: Annotated[str | None, typer.Option(help="What you found.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Show the reviews, and which are stale.")] = False,
    principal: Principal = None,
) -> Answer:
    """Record that you reviewed some actions as they stood, or list the reviews."""
    if [bool(actions), bool(source), listing].count(True) != 1 or (listing and (note or principal)):
        raise typer.BadParameter("give actions, or --from FILE, or --list alone")
    if listing:
        pages = [api.get("/v1/reviews")]
        while pages[-1]["next"]:
            pages.append(api.get("/v1/reviews", after=pages[-1]["next"]))
        items = [item for page in pages for item in page["items"]]
        shown = [part for item in items for part in ("", _receipt(item))][1:] or ["Nothing has been reviewed."]
        return Answer({"items": items, "next": None}, Group(*shown))
    read = _read(source) if source else _records([api.get(api.path_of(each, principal)) for each in actions or ()])
    receipt = api.post("/v1/reviews", {"records": read, "note": note})
    return Answer(receipt, _receipt(receipt))


def _records(actions: list[Json]) -> list[Json]:
    return list({each["id"]: {"id": each["id"], "sequence": each["sequence"]} for each in actions}.values())


def _read(file: Path) -> list[Json]:
    try:
        found = json.loads(file.read_bytes())
        listed = found["in_flight"] + found["unknown"] + found["others"] if "still_open" in found else None
        entries = found.get("items", [found]) if listed is None else listed
        records = _records([entry.get("action", entry) for entry in entries])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SetupError(f"{file} is not what report, evidence or list prints with --json.") from None
    if not records:
        raise SetupError(f"{file} names no action, so there is nothing to review.")
    if any(entry.get("behind") for entry in entries):
        raise SetupError(f"A layer was behind in {file}, so it may lack events. Fetch it again, and review that.")
    return records


def _receipt(review: Json) -> RenderableType:
    changes = {each["id"]: f"now {each['sequence'] or 'missing'}" for each in review["changed"]}
    records = (phrase(f"{each['id']} at {each['sequence']}", changes.get(each["id"])) for each in review["records"])
    rows = {
        "review": text(review["id"], "bold"),
        "state": text("stale", "yellow") if review["stale"] else text("current", "green"),
        "by": phrase(review["by"], moment(review["at"])),
        "note": review["note"],
        "records": phrase(*records, between="\n"),
    }
    return facts(rows.items())
