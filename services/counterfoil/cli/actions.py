"""Proposing an action, and looking at actions."""

from typing import Annotated

import typer
from rich.console import Group

from counterfoil.cli import exits
from counterfoil.cli.client import Action, Answer, Principal, Wait, connected
from counterfoil.http_client import Api
from counterfoil.reporting import show_actions
from counterfoil.reporting.layout import facts, text, word
from counterfoil.reporting.show_evidence import three_layers
from counterfoil_events.values import Outcome, Status

BEHIND = "The projector is behind, so the newest actions and changes may be missing."


@connected
def propose(
    api: Api,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A proposal in JSON; - reads standard input.")],
    wait: Wait = 30,
) -> Answer:
    """Propose an action, and wait until it needs a person or its call has ended."""
    action = api.post("/v1/actions", file.read(), wait=wait)
    return Answer(action, show_actions.one(action), exits.of_action(action))


@connected
def list(
    api: Api,
    status: Annotated[Status | None, typer.Option(case_sensitive=False, help="Only with this status.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(case_sensitive=False, help="Only with this outcome.")] = None,
    key: Annotated[str | None, typer.Option(help="Only with this key.")] = None,
    principal: Annotated[str | None, typer.Option(help="Only this principal's.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool's.")] = None,
    run: Annotated[str | None, typer.Option(help="Only this run's steps.")] = None,
    stale: Annotated[bool, typer.Option("--stale", help="Only claims that are stuck as unknown.")] = False,
) -> Answer:
    """List the actions that you may see, oldest first."""
    page = api.actions(
        status=status, outcome=outcome, key=key, principal=principal, tool=tool, run=run, stale=stale or None
    )
    found = show_actions.many(page["items"]) if page["items"] else text("No actions found.")
    return Answer(page, Group(found, "", text(BEHIND, "yellow")) if page["behind"] else found)


@connected
def evidence(api: Api, action: Action, principal: Principal = None) -> Answer:
    """Show an action's three layers: request, confirmation and reconciliation."""
    found = api.get(f"{api.path_of(action, principal)}/evidence")
    return Answer(found, three_layers(found))


@connected
def run(api: Api, name: Annotated[str, typer.Argument(help="The run's name.")], principal: Principal = None) -> Answer:
    """Show a run and its steps."""
    found = api.get("/v1/run", name=name, principal=principal)
    heading = facts([("run", text(found["run"], "bold")), ("status", word(found["status"]))])
    return Answer(found, Group(heading, "", show_actions.many(found["steps"])))
