"""Undoing an action, or a run."""

import re
from typing import Annotated

import typer
from rich.console import Group, RenderableType

from counterfoil.cli import exits
from counterfoil.cli.client import Answer, Principal, Wait, connected
from counterfoil.cli.exits import Exit
from counterfoil.http_client import Api
from counterfoil.reporting import show_actions
from counterfoil.reporting.layout import table, text

INTEGER = re.compile(r"0|[1-9][0-9]{0,14}")  # one that JSON carries exactly, and that is written back the same


@connected
def undo(
    api: Api,
    action: Annotated[str | None, typer.Argument(help="The action's id or key.")] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Undo this run, last step first.")] = None,
    version: Annotated[str | None, typer.Option(help="The version to overwrite, if the reply was lost.")] = None,
    principal: Principal = None,
    wait: Wait = 30,
) -> Answer:
    """Run the compensation of an executed action, or of each step of a run."""
    if run and not action and version is None:
        return _undo_run(api, run, principal, wait)
    if run or not action:
        raise typer.BadParameter("give either an action, with or without --version, or --run NAME")
    stated = int(version) if version and INTEGER.fullmatch(version) else version
    compensation = api.post(f"{api.path_of(action, principal)}/undo", {"version": stated}, wait=wait)
    return Answer(compensation, show_actions.one(compensation), exits.of_action(compensation))


def _undo_run(api: Api, name: str, principal: str | None, wait: float) -> Answer:
    undone = api.post("/v1/run/undo", name=name, principal=principal, wait=wait)
    parts: list[RenderableType] = [show_actions.many(undone["steps"])]
    codes = [exits.of_action(compensation) for compensation in undone["compensations"]]
    if undone["not_undone"]:
        left = [(step["key"], step["reason"]) for step in undone["not_undone"]]
        parts += ["", text("Not undone", "bold yellow"), table(("key", "because"), left)]
        codes.append(Exit.UNKNOWN if any(step["outcome"] == "unknown" for step in undone["steps"]) else Exit.NOT_DONE)
    return Answer(undone, Group(*parts), max(codes, default=Exit.DONE))
