"""`counterfoil acls`."""

import json
import re
from enum import StrEnum
from itertools import groupby
from typing import Annotated

import typer

from counterfoil.cli.services import PREFIX, Kafka, Prefix, cluster_of
from counterfoil.errors import SetupError
from counterfoil.log.rights import TOPIC_RIGHTS, grant, least
from counterfoil.running.process import Process

Holder = StrEnum("Holder", list(TOPIC_RIGHTS))  # type: ignore[misc]
COMMAND = 'kafka-acls.sh --bootstrap-server "$COUNTERFOIL_KAFKA" --command-config admin.properties'


def acls(
    roles: Annotated[list[Holder] | None, typer.Argument(case_sensitive=False, help="By default, all.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="The Kafka user. By default, the role.")] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="A subscriber's. By default, the user.")] = None,
    prefix: Prefix = PREFIX,
    as_json: Annotated[bool, typer.Option("--json", help="Print them as JSON.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Also add them to the cluster at --kafka.")] = False,
    kafka: Kafka = None,
) -> None:
    """Print the least Kafka ACLs for each service, and for agents, auditors and subscribers."""
    cluster = cluster_of(kafka if apply else None, prefix)
    if user and not roles:
        raise typer.BadParameter("name the roles that --user is to have")
    if any(name is not None and not re.fullmatch(r"\w[\w.@=, -]*", name) for name in (user, group)):
        raise typer.BadParameter("--user and --group take letters, digits, and after the first . _ - @ = , and space")
    wanted = [acl for role in roles or Holder for acl in least(role, prefix, user or role, group or user or role)]
    if apply:
        if cluster is None:
            raise SetupError("--apply needs the cluster. Give --kafka.")
        granted = []

        async def job(_: Process) -> None:
            await grant(cluster, wanted)
            granted.append(True)

        Process().run(job)
        if not granted:
            raise typer.Exit(130)
    if as_json:
        return typer.echo(json.dumps([acl._asdict() for acl in wanted], indent=2))
    for role, some in groupby(wanted, lambda acl: acl.role):
        typer.echo("\n".join([f"# {role}", *(f"{COMMAND} {acl.arguments}" for acl in some)]))
    return None
