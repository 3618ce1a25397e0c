"""Running the services. Each imports the server's code only once it is typed."""

import json
import os
import re
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterfoil.cli.finding import POLICY_FILE, ledgers_folder
from counterfoil.cli.options import AsJson
from counterfoil.errors import SetupError
from counterfoil.folder import Folder, default_folder

if TYPE_CHECKING:
    from counterfoil.log.kafka import Cluster


def _option(name: str, metavar: str, help: str, **limits: int) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=help, envvar=f"COUNTERFOIL_{name}", **limits)  # type: ignore[call-overload]
    return option


Data = Annotated[Path | None, _option("DATA", "DIR", "The private data folder.")]
Kafka = Annotated[str | None, _option("KAFKA", "local[:PORT]|HOST:PORT,...", "Keep the log on Kafka, not in a file.")]
Database = Annotated[str | None, _option("DATABASE", "URL", "Keep the layers in PostgreSQL, not in files.")]
Prefix = Annotated[str, _option("PREFIX", "NAME", "What the names of the Kafka topics begin with.")]
Host = Annotated[str, _option("HOST", "ADDRESS", "Where to listen.")]
Port = Annotated[int | None, _option("PORT", "N", "The HTTP port.", min=0, max=65535)]
Partitions = Annotated[
    int, _option("PARTITIONS", "N", "For a new ledger: how many can share the work.", min=1, max=256)
]
Projector = StrEnum("Projector", ["request", "confirmation", "reconciliation", "outcomes", "notary"])
Role = StrEnum("Role", ["ledger", "gateway", "request", "confirmation", "reconciliation", "outcomes", "notary"])

PORT, KAFKA_PORT, PREFIX, PARTITIONS, LOOPBACK = 8470, 9092, "counterfoil", 4, "127.0.0.1"


def up(
    config: Annotated[Path, _option("CONFIG", "FILE", "The policy.")] = POLICY_FILE,
    data: Data = None,
    port: Port = PORT,
    host: Host = LOOPBACK,
    kafka: Kafka = None,
    prefix: Prefix = PREFIX,
    database: Database = None,
    partitions: Partitions = PARTITIONS,
    keep_policy: Annotated[
        bool, typer.Option("--keep-policy", envvar="COUNTERFOIL_KEEP_POLICY", help="Do not apply the file.")
    ] = False,
) -> None:
    """Run every service."""
    from counterfoil.running import children, everything
    from counterfoil.running.policy_file import PolicyFile
    from counterfoil.running.process import Process, listen

    file, cluster = PolicyFile(config), cluster_of(kafka, prefix)
    if not keep_policy:
        file.policy.must_have(os.environ)
    with ExitStack() as stack:
        folder = Folder(data or default_folder(file.policy.name), _checked(database))
        stack.enter_context(folder.locked())
        folder.must_use(cluster.topic("events") if cluster else "embedded")
        listener = stack.enter_context(listen(host, port or 0))
        if cluster:
            children.prepare()
        if broker_port := local_port(kafka):
            from counterfoil.local_kafka import Broker

            stack.enter_context(Broker(folder.path / "kafka", broker_port))
        applied = None if keep_policy else file
        Process().run(lambda process: everything.up(process, folder, cluster, listener, partitions, applied))


def serve(
    role: Annotated[Role, typer.Argument(case_sensitive=False, help="The service to run.")],
    data: Data = None,
    port: Port = None,
    host: Host = LOOPBACK,
    kafka: Kafka = None,
    prefix: Prefix = PREFIX,
    database: Database = None,
    partitions: Partitions = PARTITIONS,
) -> None:
    """Run one service alone, on Kafka. With --port, the ledger and the projectors answer /readyz too."""
    from counterfoil.running.process import Process, listen

    cluster = cluster_of(kafka, prefix)
    if cluster is None:
        raise SetupError("Services that run alone meet on Kafka. Give --kafka, or run them all with `counterfoil up`.")
    folder = Folder(data or default_folder(prefix), _checked(database))
    port = PORT if port is None and role == "gateway" else port
    listener = None if port is None else listen(host, port)

    async def service(process: Process) -> None:
        if role in ("ledger", "gateway"):
            from counterfoil.running import everything

            await everything.alone(process, role, folder, cluster, listener, partitions)
        else:
            from counterfoil.running import projecting

            await projecting.serve(process, role, folder, cluster, listener)

    Process().run(service)


def rebuild(
    layers: Annotated[list[Projector] | None, typer.Argument(case_sensitive=False, help="By default, all.")] = None,
    data: Data = None,
    kafka: Kafka = None,
    prefix: Prefix = PREFIX,
    database: Database = None,
    as_json: AsJson = False,
) -> None:
    """Build projectors' tables again from the log. The services may be running."""
    from counterfoil.running import projecting
    from counterfoil.running.process import Process

    names, path = layers or list(Projector), ledgers_folder(data, kafka)

    async def job(_: Process) -> None:
        await projecting.rebuild(names, Folder(path, _checked(database)), cluster_of(kafka, prefix))
        typer.echo(json.dumps({"rebuilt": names}) if as_json else f"Rebuilt from the log: {', '.join(names)}.")

    Process().run(job)


def _checked(database: str | None) -> str | None:
    if not database:
        return None
    try:
        from counterfoil_projections.postgres import settings_of

        settings_of(database)
    except ImportError:
        raise SetupError("--database needs the extra `postgres`: install counterfoil[postgres].") from None
    except ValueError as error:
        raise SetupError(f"--database: {error}.") from None
    return database


def local_port(kafka: str | None) -> int | None:
    local = re.fullmatch(r"local(?::(\d{1,5}))?", (kafka or "").strip().lower())
    return int(local[1] or KAFKA_PORT) if local else None


def cluster_of(kafka: str | None, prefix: str) -> "Cluster | None":
    from counterfoil.log.kafka import Cluster

    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", prefix):
        raise SetupError("--prefix: a topic's name takes only letters, digits and . _ -")
    if port := local_port(kafka):
        kafka = f"{LOOPBACK}:{port}"
    return Cluster("".join(kafka.split()), prefix) if kafka else None
