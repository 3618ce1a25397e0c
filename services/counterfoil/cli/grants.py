"""Giving authority, and taking it away."""

from typing import Annotated

import typer
from rich.console import Group, RenderableType

from counterfoil.cli.actors import Name
from counterfoil.cli.api import Api
from counterfoil.cli.client import Answer, connected
from counterfoil.cli.layout import text
from counterfoil.cli.show_evidence import three_layers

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

    change = f"{name} no longer has the role {role}" if role else f"{delegate} may no longer act for {name}"
    parts: list[RenderableType] = [text(f"{change} (revision {report['revision']}).")]
    meaning = "Each was asked to stop." if cancel_in_flight else "Revoking does not stop them."
    for calls, heading in (
        (report["in_flight"], f"Calls in flight at the revocation: {len(report['in_flight'])}. {meaning}"),
        (report["unknown"], f"Calls that had ended with an unknown outcome: {len(report['unknown'])}."),
    ):
        if calls:
            parts += ["", text(heading, "bold yellow"), *(Group("", three_layers(call)) for call in calls)]
    if not report["in_flight"]:
        parts.insert(1, text("No call was in flight."))
    return Answer(report, Group(*parts))
