"""`counterfoil move`."""

import json
from contextlib import ExitStack
from typing import Annotated

import typer

from counterfoil.cli.finding import usual_folder
from counterfoil.cli.options import AsJson
from counterfoil.cli.services import PREFIX, Data, Prefix, cluster_of, local_port
from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.reporting.inert import inert

To = Annotated[str, typer.Option(metavar="local[:PORT]|HOST:PORT,...", help="Where to.", envvar="COUNTERFOIL_KAFKA")]


def move(kafka: To, data: Data = None, prefix: Prefix = PREFIX, as_json: AsJson = False) -> None:
    """Copy a stopped embedded log to an empty Kafka, and seal it for good. If it is interrupted, run it again."""
    from counterfoil import moving
    from counterfoil.running.process import Process

    path, cluster = data or usual_folder(), cluster_of(kafka, prefix)
    if cluster is None:
        raise SetupError("--kafka: give `local`, or the brokers' addresses.")
    if not (path / "log.db").is_file():
        raise SetupError(f"There is no embedded log in {path}. Check --data.")
    folder, moved = Folder(path), list[int]()

    async def job(_: Process) -> None:
        moved.append(await moving.move(folder, cluster))

    with ExitStack() as stack:
        stack.enter_context(folder.locked())
        if port := local_port(kafka):
            from counterfoil.local_kafka import Broker

            stack.enter_context(Broker(folder.path / "kafka", port))
        Process().run(job)
    if not moved:
        raise SetupError("The move was interrupted. Run it again.")
    said = inert(f"Moved {moved[0]} records. Start the ledger with --kafka {kafka} --prefix {prefix}.")
    typer.echo(json.dumps({"moved": moved[0], "kafka": kafka, "prefix": prefix}) if as_json else said)
