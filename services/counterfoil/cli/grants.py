"""Giving authority, and taking it away."""

from typing import Annotated

import typer

from counterfoil.cli.actors import Name
from counterfoil.cli.client import Answer, connected
from counterfoil.http_client import Api
from counterfoil.reporting.layout import text
from counterfoil.reporting.terminal import show_report

FOLLOW_SECONDS = 30


@connected
def grant(api: Api, name: Name, role: Annotated[str, typer.Argument(help="A role of the policy.")]) -> Answer:
    """Give an actor a role."""
    revised = api.post("/v1/grants", {"actor": name, "role": role})
    return Answer(revised, text(f"{name} has the role {role} (revision {revised['revision']})."))


@connected
def delegate(
    api: Api,
    person: Annotated[str, typer.Argument(help="Whose authority is used.")],
    agent: Annotated[str, typer.Argument(help="Who may propose on their behalf.")],
) -> Answer:
    """Let an agent act for a person."""
    revised = api.post("/v1/delegations", {"person": person, "agent": agent})
    return Answer(revised, text(f"{agent} may act for {person} (revision {revised['revision']})."))


@connected
def revoke(
    api: Api,
    name: Name,
    role: Annotated[str | None, typer.Argument(help="The role to take away.")] = None,
    delegate: Annotated[
        str | None, typer.Option(metavar="AGENT", help="In place of a role: end this delegation.")
    ] = None,
    cancel_in_flight: Annotated[bool, typer.Option("--cancel-in-flight", help="Ask each open call to stop.")] = False,
    wait: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Follow open calls this long: 30 with --cancel-in-flight, else 0."),
    ] = None,
) -> Answer:
    """Take away a role or a delegation, and report the calls that are still in flight."""
    if (role is None) == (delegate is None):
        raise typer.BadParameter("give either a role or --delegate AGENT")
    if wait is None:
        wait = FOLLOW_SECONDS if cancel_in_flight else 0
    order = {"actor": name, "role": role, "delegate": delegate, "cancel_in_flight": cancel_in_flight}
    report = api.post("/v1/revocations", order, wait=wait)
    return Answer(report, show_report(report))
