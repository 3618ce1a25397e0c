"""`counterfoil checkpoint`, `export` and `verify`. What the first two print is the file to keep."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from counterfoil.auditing import verifying
from counterfoil.auditing.exports import LogHead
from counterfoil.cli import exits
from counterfoil.cli.client import Data, Principal
from counterfoil.cli.finding import find_ledger
from counterfoil.cli.options import AsJson
from counterfoil.errors import SetupError
from counterfoil.http_client import Api, Problem
from counterfoil.log.notes import Checkpoint, Unproven, Verifier, notes_in
from counterfoil.reporting.inert import inert
from counterfoil.reporting.layout import facts, moment, phrase, show, text, word

KEY = typer.Option(metavar="FILE", help="Your own copy of the ledger's checkpoint.pub.")
Since = Annotated[Path | None, typer.Option(metavar="FILE", help="Old checkpoints, which the log must extend.")]


def checkpoint(since: Since = None, key: Annotated[Path | None, KEY] = None, data: Data = None) -> None:
    """Print a signed checkpoint for each partition. With --since, check that the log has only grown."""
    if since and not key:
        raise typer.BadParameter("--since needs --key, to check the signatures")
    with explained():
        verifier = key_in(key) if key else None
        old = checkpoints_in(since, verifier) if verifier else []
        answer = Api(*find_ledger(data)).get("/v1/checkpoints", since=",".join(str(each.size) for each in old) or None)
        now = verifier.checkpoints(answer["checkpoints"]) if verifier else []
        if old:
            verifying.only_grew(old, now, answer["proofs"])
            before, after = (sum(each.size for each in some) for some in (old, now))
            show(text(f"The log has only grown: from {before} events to {after}.", "bold green"), err=True)
        _write("\n".join(answer["checkpoints"]).splitlines())


def export(
    action: Annotated[str | None, typer.Argument(help="The action's id or key.")] = None,
    log: Annotated[bool, typer.Option("--log", help="The whole log, as JSON Lines.")] = False,
    principal: Principal = None,
    data: Data = None,
    as_json: Annotated[bool, typer.Option("--json", help="As it does anyway.")] = False,
) -> None:
    """Print one action's events and three layers with their proofs, or the whole log with its checkpoints."""
    if (action is not None) == log:
        raise typer.BadParameter("give either an action's id or key, or --log")
    with explained():
        api = Api(*find_ledger(data))
        if action is not None:
            typer.echo(json.dumps(api.get(f"{api.path_of(action, principal)}/export"), indent=2))
            return
        answer = api.get("/v1/checkpoints")
        head = LogHead(format="counterfoil-log/1", checkpoints=answer["checkpoints"], statement=answer["statement"])
        _write([head.model_dump_json()])
        for partition, note in enumerate(head.checkpoints):
            start, end = 0, int(note.split("\n")[1])
            while start < end:
                if not (records := api.get("/v1/log", partition=partition, start=start, end=end)["records"]):
                    raise SetupError(f"Partition {partition} became shorter than its checkpoint during the export.")
                _write(records)
                start += len(records)


def verify(
    file: Annotated[Path, typer.Argument(help="What `counterfoil export` printed.")],
    key: Annotated[Path, KEY],
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Check an export against its signed checkpoints. It needs no ledger."""
    with explained(), file.open("rb") as opened:
        verifier = key_in(key)
        proven = verifying.verify(opened, verifier, checkpoints_in(since, verifier))
    if as_json:
        typer.echo(json.dumps(proven, indent=2))
        return
    rows = [(name, proven.get(name)) for name in ("ledger", "action", "partitions", "events")]
    rows.append(("as of", moment(proven["as_of"])))
    if layers := proven.get("layers"):
        request, cancel, effect = layers["request"], layers["confirmation"], layers["reconciliation"]
        outcome = word(effect["outcome"] or "nothing was claimed")
        rows += [
            ("key", request["key"]),
            ("request", phrase(word(request["decision"]), request["code"])),
            ("confirmation", phrase(word(cancel["state"] or "nobody asked a call to stop"), word(cancel["reading"]))),
            ("reconciliation", phrase(outcome, word(effect["disposition"]), effect["revoke_window"])),
            ("conflict", effect["conflict"]),
        ]
    show(facts(rows))
    grown = " It extends the old checkpoints." if since else ""
    show(text(f"Verified: the export is whole and unchanged.{grown}", "bold green"))


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Unproven as reason:
        raise SetupError(f"Not verified: {reason}.") from None
    except Problem as problem:
        typer.echo(inert("{code}: {detail}. {remedy}".format_map(problem.body)), err=True)
        raise typer.Exit(exits.of_problem(problem.body)) from None


def key_in(file: Path) -> Verifier:
    return Verifier.parse(_read(file))


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace")


def checkpoints_in(file: Path | None, key: Verifier) -> list[Checkpoint]:
    return key.checkpoints(notes_in(_read(file))) if file else []


def _write(lines: list[str]) -> None:
    """A file gets the very bytes that were signed, and a terminal gets nothing that could act on it."""
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in (map(inert, lines) if sys.stdout.isatty() else lines))
