"""Puts a projector together: to run alone, beside the ledger, or once for a rebuild.

FastStream is slow to load, so only a ledger on Kafka imports it.
"""

import asyncio
import socket
from collections.abc import Iterable
from contextlib import AsyncExitStack

from starlette.routing import Router

from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.health import health_routes
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import Cluster, KafkaLog
from counterfoil.projector.notary import Notary
from counterfoil.projector.projector import Projector
from counterfoil.running.opening import Opened, opened
from counterfoil.running.process import Process, Server, beside
from counterfoil_projections.database import TablesUnavailable


def _projector(name: str, place: Opened) -> Projector:
    log, publish = place.log, None
    if name == "notary":
        return Notary(place.tables(name), place.ledger, log)
    if name == "outcomes" and isinstance(log, KafkaLog):
        from counterfoil.projector.kafka import publisher

        publish = publisher(log.cluster, log.producer, place.outcome_partitions)
    return Projector(place.tables(name), place.ledger, log, publish)


async def follow_embedded(name: str, place: Opened) -> None:
    assert isinstance(place.log, EmbeddedLog)
    place.log.followers.append(grown := asyncio.Event())
    await _projector(name, place).follow(grown)


async def serve(process: Process, name: str, folder: Folder, cluster: Cluster, listener: socket.socket | None) -> None:
    from counterfoil.projector.kafka import ProjectorApp

    async with opened(folder, cluster, wait=True) as place, AsyncExitStack() as stack:
        app = ProjectorApp(cluster, _projector(name, place))
        if listener:
            await stack.enter_async_context(Server(Router(health_routes(app.is_ready))).serving(listener))
        async with beside(app.run()):
            await process.until_stopped()


async def rebuild(names: Iterable[str], folder: Folder, cluster: Cluster | None) -> None:
    """The projectors may be running: each notices that its position moved, and goes on from there."""
    async with opened(folder, cluster) as place:
        for name in names:
            projector = _projector(name, place)
            try:
                await projector.tables.run(projector.tables.clear)
                await projector.catch_up()
            except TablesUnavailable as error:
                raise SetupError(f"The {name} tables were not rebuilt. {error.cause}") from None
