"""`counterfoil replay`."""

import csv
import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from counterfoil.auditing.replay import Findings, Replay
from counterfoil.auditing.source import reading
from counterfoil.auditing.verifying import log_extends
from counterfoil.auditing.views import History, LayersThen
from counterfoil.cli.finding import usual_folder
from counterfoil.cli.proving import KEY, Since, checkpoints_in, explained, key_in
from counterfoil.cli.services import PREFIX, Kafka, Prefix, cluster_of, local_port
from counterfoil.errors import SetupError
from counterfoil.local_kafka import Broker
from counterfoil.local_kafka.ports import serves_kafka
from counterfoil.reporting.inert import inert
from counterfoil.reporting.layout import facts, phrase, show, table, text
from counterfoil.running.process import Process
from counterfoil_events.values import Json

Format = StrEnum("Format", ["table", "jsonl", "csv"])


def replay(
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="A data folder, or a copy of its log.db.")] = None,
    kafka: Kafka = None,
    prefix: Prefix = PREFIX,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="As in 2030-01-31T17:00Z; local if no zone.")
    ] = None,
    action: Annotated[str | None, typer.Option(metavar="ID|KEY", help="Print this action's history.")] = None,
    layers: Annotated[bool, typer.Option("--layers", help="Print the three layers as they stood.")] = False,
    format: Annotated[Format, typer.Option(case_sensitive=False, help="For --action and --layers.")] = Format.table,
    public_key: Annotated[
        str | None, typer.Option(metavar="HEX", help="Refuse a log that this key did not sign.")
    ] = None,
    since: Since = None,
    key: Annotated[Path | None, KEY] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON, or rows as JSON Lines.")] = False,
) -> None:
    """Decide every transition of the log again, and name any that was not lawful. It needs no service or secret."""
    moment, source = _moment(until), cluster_of(kafka, prefix) or data or usual_folder()
    if public_key and not re.fullmatch(r"[0-9a-f]{64}", public_key := public_key.strip().lower()):
        raise typer.BadParameter("--public-key takes the 64 digits after `signed by`; checkpoint.pub goes with --key")
    if bool(since) != bool(key):
        raise typer.BadParameter("give --since and --key together")
    view = LayersThen(action) if layers else History(action) if action else None
    found: list[Findings] = []

    async def job(_: Process) -> None:
        async with reading(source) as (log, ledger):
            if public_key and public_key != ledger.public_key:
                raise SetupError(f"This log was signed with another key: {ledger.public_key}.")
            if key:
                with explained():
                    await log_extends(log, ledger, checkpoints_in(since, key_in(key)))
            found.append(await _run(Replay(log, ledger, moment), view))

    with ExitStack() as stack:
        if data and (port := local_port(kafka)) and (data / "kafka").is_dir() and not serves_kafka(port):
            stack.enter_context(Broker(data / "kafka", port))
        Process().run(job)
    if not found:
        raise typer.Exit(130)
    if view:
        _print(view.rows(), view.columns, Format.jsonl if as_json else format)
    if as_json and not view:
        named = {name: [each._asdict() for each in getattr(found[0], name)] for name in ("unlawful", "unsigned")}
        typer.echo(json.dumps(vars(found[0]) | named, indent=2))
    else:
        _report(found[0], extends=bool(since), err=view is not None)
    raise typer.Exit(1 if found[0].unlawful_count or found[0].unsigned_records else 0)


def _moment(typed: str | None) -> datetime | None:
    """Also as the other commands print it, with the name of UTC or of the local zone."""
    if not typed:
        return None
    text = re.sub(r"\s*(UTC|GMT)$", "Z", typed.strip().upper())
    for zone in time.tzname:
        text = text.removesuffix(f" {zone.upper()}")
    try:
        return datetime.fromisoformat(text).astimezone()
    except ValueError:
        raise typer.BadParameter("--until takes a date and time, as in 2030-01-31T17:00Z") from None


async def _run(replay: Replay, view: History | LayersThen | None) -> Findings:
    ends, console = await replay.ends(), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=sum(ends))

        def on_batch(partition: int, batch: Any, events: Any) -> None:
            progress.update(bar, completed=sum(ends[:partition]) + batch.end)
            if view and partition:
                view.take(partition, batch, events, replay.broken)

        replay.on_batch = on_batch
        return await replay.run(ends)


def _print(rows: Iterator[Json], columns: dict[str, str], format: Format) -> None:
    def cells(row: Json) -> Iterable[str]:
        for path in columns.values():
            value: Any = row
            for name in path.split("."):
                value = value.get(name)
            yield "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    if format is Format.jsonl:
        sys.stdout.writelines(f"{json.dumps(row)}\n" for row in rows)
    elif format is Format.csv:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        writer = csv.writer(sys.stdout)
        writer.writerow(columns)
        writer.writerows(map(_never_a_formula, cells(row)) for row in rows)
    elif columns is History.columns:
        for row in rows:
            show(text(f"{row['time']}  {row['type']}  {row['action']}  offset {row['offset']}", "bold"))
            show(text(f"  {json.dumps(row['data'], ensure_ascii=False)}"))
    else:
        show(table(columns, map(cells, rows)))


def _never_a_formula(cell: str) -> str:
    cell = inert(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _report(found: Findings, *, extends: bool, err: bool) -> None:
    unsigned = (
        f"partition {each.partition}, offsets {each.first_offset} to {each.last_offset}" for each in found.unsigned
    )
    trusted = (f"{count} {what}" for what, count in found.on_trust.most_common() if count)
    rows = {
        "ledger": found.ledger,
        "signed by": found.public_key,
        "read": f"{found.events} events of {found.actions} actions",
        "void": f"{found.void_records} records, of which {found.unsigned_records} are missing or never signed",
        "missing or never signed": phrase(*unsigned, between="\n"),
        "checkpoints": "the log extends them" if extends else None,
        "gaps": phrase(*found.gaps, between="\n"),
        "taken on trust": phrase(*trusted, "the ledger's clock", between="\n"),
    }
    show(facts(rows.items()), err=err)
    if found.unlawful:
        show(table(("partition", "offset", "action", "event", "reason"), found.unlawful, whole=["action"]), err=err)
        show(text(f"Unlawful transitions: {found.unlawful_count}.", "bold red"), err=err)
    elif found.unsigned_records:
        show(text("What is signed was lawful, but the log was edited, or others can write to it.", "bold red"), err=err)
    else:
        show(text("Every transition was lawful.", "bold green"), err=err)
