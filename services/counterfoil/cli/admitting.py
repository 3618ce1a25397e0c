"""The way back in when no admin has a token."""

from typing import Annotated

import typer

from counterfoil.cli.finding import ledgers_folder
from counterfoil.cli.services import PREFIX, Data, Kafka, Prefix, cluster_of
from counterfoil.folder import Folder
from counterfoil_events.commands import AddActor, GrantRole, ReplaceToken
from counterfoil_events.policy import ADMIN
from counterfoil_events.strict_json import validate


def admit(
    name: Annotated[str, typer.Argument(help="The admin's name; a new one is added as a person.")],
    data: Data = None,
    kafka: Kafka = None,
    prefix: Prefix = PREFIX,
) -> None:
    """Use the ledger's secret to make someone an admin, and print their new token. It goes on the record."""
    from counterfoil.running.opening import opened
    from counterfoil.running.process import Process

    newcomer = validate(AddActor, {"name": name, "kind": "person", "roles": [ADMIN]})
    path = ledgers_folder(data, kafka)

    async def job(_: Process) -> None:
        async with opened(Folder(path), cluster_of(kafka, prefix)) as place:
            keeper = await place.keeper()
            if name in keeper.state.actors:
                await keeper.change(ReplaceToken(actor=name), None)
                await keeper.change(GrantRole(actor=name, role=ADMIN), None)
            else:
                await keeper.change(newcomer, None)
            typer.echo(keeper.keys.token(name, keeper.state.actors[name].token_serial or 0))

    Process().run(job)
