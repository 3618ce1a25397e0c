"""Actors and their tokens."""

from typing import Annotated

import typer

from counterfoil.cli.client import Answer, connected
from counterfoil.http_client import Api
from counterfoil.reporting.inert import inert
from counterfoil.reporting.layout import phrase, table, text
from counterfoil_events.values import ActorKind, Json

actor = typer.Typer(help="Add and list actors, and replace or withdraw their tokens.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The actor's name.")]


@actor.command()
@connected
def add(
    api: Api,
    name: Name,
    kind: Annotated[ActorKind, typer.Option(case_sensitive=False, help="Only a person approves.")] = ActorKind.AGENT,
    role: Annotated[list[str] | None, typer.Option(help="A role to grant; repeat it for more.")] = None,
) -> Answer:
    """Add an actor, and print its token once."""
    return _issued(api.post("/v1/actors", {"name": name, "kind": kind, "roles": role or []}))


@actor.command("list")
@connected
def list_actors(api: Api) -> Answer:
    """List the actors, with their roles and delegates."""
    found = api.get("/v1/actors")
    rows = [
        (
            each["name"],
            each["kind"],
            phrase(*each["roles"]),
            phrase(*each["delegates"]),
            "issued" if each["has_token"] else "withdrawn",
        )
        for each in found["items"]
    ]
    return Answer(found, table(("name", "kind", "roles", "delegates to", "token"), rows))


@actor.command()
@connected
def token(api: Api, name: Name) -> Answer:
    """Replace an actor's token, and print the new one once."""
    return _issued(api.post("/v1/tokens", {"actor": name}))


@actor.command()
@connected
def withdraw(api: Api, name: Name) -> Answer:
    """Withdraw an actor's token. Its calls in flight go on."""
    revised = api.post("/v1/token-withdrawals", {"actor": name})
    return Answer(revised, text(f"The token of {name} is withdrawn (revision {revised['revision']})."))


def _issued(issued: Json) -> Answer:
    """Only the token goes to stdout, so that a shell can capture it."""
    typer.echo(inert(f"This is the token of {issued['name']}. Keep it: it is not shown again."), err=True)
    return Answer(issued, text(issued["token"]))
