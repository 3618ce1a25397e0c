"""What the commands that speak to a running ledger share: their options, and how they answer and exit."""

import json
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Concatenate, NamedTuple, ParamSpec

import typer
from rich.console import RenderableType

from counterfoil.cli import exits
from counterfoil.cli.exits import Exit
from counterfoil.cli.finding import find_ledger
from counterfoil.cli.options import AsJson
from counterfoil.http_client import Api, Problem
from counterfoil.reporting.inert import inert
from counterfoil.reporting.layout import show
from counterfoil_events.values import Json

P = ParamSpec("P")

Action = Annotated[str, typer.Argument(help="The action's id or key.")]
Principal = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose it is, if several principals use that name.")
]
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for calls to end.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="The local ledger's data folder.")]


class Answer(NamedTuple):
    body: Json
    """For `--json`."""
    words: RenderableType
    """For a person."""
    exit: Exit = Exit.DONE


def connected(command: Callable[Concatenate[Api, P], Answer]) -> Callable[..., None]:
    """Gives the command its ledger, and the options `--data` and `--json`."""

    @wraps(command)
    def run(*args: Any, data: Path | None, as_json: bool, **options: Any) -> None:
        try:
            answer = command(Api(*find_ledger(data)), *args, **options)
        except Problem as problem:
            _complain(problem.body, as_json)
            raise typer.Exit(exits.of_problem(problem.body)) from None
        if as_json:
            typer.echo(json.dumps(answer.body, indent=2))
        else:
            show(answer.words)
        raise typer.Exit(answer.exit)

    parameters = [
        *list(signature(command).parameters.values())[1:],
        Parameter("data", Parameter.KEYWORD_ONLY, default=None, annotation=Data),
        Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=AsJson),
    ]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run)["__signature__"] = Signature(parameters)
    return run


def _complain(problem: Json, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(problem, indent=2))
    detail = problem["detail"] + ("" if problem["detail"].endswith((".", "?")) else ".")
    typer.echo(f"{inert(problem['code'] + ': ' + detail)}\n{inert(problem['remedy'])}", err=True)
    if (action := problem.get("action")) and action["outcome"] == "unknown":
        typer.echo(inert(f"The outcome of {action['id']} is unknown: it may have happened."), err=True)
