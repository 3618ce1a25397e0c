"""Following outcomes, and describing the topics."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from counterfoil.cli.client import Data
from counterfoil.cli.finding import find_ledger
from counterfoil.client.channel import PASSING, Channel
from counterfoil.client.errors import LedgerError, Unavailable
from counterfoil.client.following import Following
from counterfoil.errors import SetupError
from counterfoil.reporting.inert import inert
from counterfoil.subscribing.place import Place
from counterfoil.subscribing.webhook import Webhook, describe
from counterfoil_events.values import parse_duration
from counterfoil_projections.published import ActionOutcome, Mark, OutcomeEvent

PATIENCE_SECONDS = 5


def subscribe(
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="A cursor, or `now`. By default, from the first outcome.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--place", metavar="FILE", help="Keep the place here. Once it exists, it overrides --after."),
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="COUNTERFOIL_WEBHOOK", help="Tell people of approvals, unknowns and conflicts."
        ),
    ] = None,
    unknown_after: Annotated[
        str, typer.Option(metavar="DURATION", help="How long an unknown lasts before people are told.")
    ] = "5m",
    once: Annotated[bool, typer.Option("--once", help="Stop when there is nothing more to read.")] = False,
    data: Data = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each CloudEvent as a line of JSON.")] = False,
) -> None:
    """Print outcomes as they come, and tell people of those that need one."""
    try:
        lasting = parse_duration(unknown_after)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--unknown-after") from None
    people = None if webhook is None else Webhook(webhook)
    _lock = file and Place.lock(file)
    place = Place.load(file) if file and file.exists() else Place(cursor=after)
    for item in _follow(data, place.cursor):
        if isinstance(item, OutcomeEvent):
            typer.echo(json.dumps(item.model_dump(mode="json")) if as_json else _line(item))
            place.note(item)
            continue
        moved, place.cursor = item.cursor != place.cursor, item.cursor
        if file and (moved or not file.exists()):
            place.save(file)
        if item.behind:
            continue  # what seems to need a person may have been resolved since
        if people:
            for concern in place.due(datetime.now(UTC), lasting):
                people.tell(concern)
                concern.told = True
                if file:
                    place.save(file)
        if once:
            return


def _follow(data: Path | None, cursor: str | None) -> Iterator[OutcomeEvent | Mark]:
    """It waits for ever for a ledger that has answered once."""
    try:
        channel, answered = Channel(*find_ledger(data), PATIENCE_SECONDS), False
    except ValueError as error:
        raise SetupError(str(error)) from None
    while True:
        try:
            for item in Following(channel, cursor).blocking():
                cursor, answered = item.cursor, True
                yield item
        except LedgerError as error:
            if not (answered and isinstance(error, Unavailable) and error.code in PASSING):
                raise SetupError(f"{error.code}: {error.detail}.") from None
            typer.echo(inert(f"Trying again: {error.detail}."), err=True)


def _line(event: OutcomeEvent) -> str:
    time, data = f"{event.time:%Y-%m-%dT%H:%M:%SZ}", event.data
    if not isinstance(data, ActionOutcome):
        return inert(f"{time} command {data.id or '?'} from {data.source or '?'} refused: {data.code}: {data.detail}")
    words = data.status, data.outcome, data.disposition, data.revoke_window, data.conflict and "conflict"
    return f"{time} {data.action} {' '.join(word for word in words if word)}: {describe(data)}"


def schemas(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write it here, with a JSON Schema for each type of record.")
    ] = None,
    prefix: Annotated[str, typer.Option(envvar="COUNTERFOIL_PREFIX", help="The topics' prefix.")] = "counterfoil",
) -> None:
    """Print the AsyncAPI document for the Kafka topics."""
    from counterfoil.subscribing.schemas import asyncapi, json_schemas

    if out is None:
        typer.echo(json.dumps(asyncapi(prefix), indent=2))
        return
    files = {out / topic / f"{kind}.json": schema for (topic, kind), schema in json_schemas().items()}
    for path, document in (files | {out / "asyncapi.json": asyncapi(prefix)}).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    typer.echo(inert(f"Wrote asyncapi.json and {len(files)} JSON Schemas to {out}."))
