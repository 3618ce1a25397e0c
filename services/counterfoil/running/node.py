"""Puts together a process that runs the ledger, the gateway or both, and stops it in good order."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from starlette.routing import Router as Routes
from starlette.types import ASGIApp

from counterfoil.auditing.prover import Prover
from counterfoil.console import serving as console
from counterfoil.dispatcher.dispatcher import Dispatcher
from counterfoil.dispatcher.transport import SendOnceTransport
from counterfoil.gateway.gateway import Gateway
from counterfoil.gateway.http import application
from counterfoil.gateway.layers import Layers
from counterfoil.health import health_routes
from counterfoil.ledger.cache import Cache
from counterfoil.ledger.intake import Intake
from counterfoil.ledger.keeper import Keeper
from counterfoil.ledger.post import KafkaPost
from counterfoil.ledger.router import Router
from counterfoil.ledger.service import Ledger
from counterfoil.ledger.site import Site
from counterfoil.metrics import metrics_route
from counterfoil.running.opening import Opened
from counterfoil.running.process import Process, Server, beside
from counterfoil_events.commands import AddActor
from counterfoil_events.policy import ADMIN
from counterfoil_events.values import ActorKind
from counterfoil_projections.folding import ALL_PROJECTORS

if TYPE_CHECKING:
    from counterfoil.ledger.member import Member

logger = logging.getLogger("counterfoil")
SILENCE_SECONDS = 10


class Node:
    def __init__(self, process: Process, place: Opened, keeper: Keeper, *, ledger: bool, gateway: bool) -> None:
        self._process, self._place, self._keeper, self._has_gateway = process, place, keeper, gateway
        name, folder, cluster = secrets.token_hex(6), place.folder, place.cluster
        self._post = KafkaPost(name, cluster, keeper) if cluster else None
        self._router = Router(name, keeper, self._post)
        self._ledger: Ledger | None = None
        self._member: Member | None = None
        if ledger:
            dispatcher = Dispatcher(SendOnceTransport(), os.environ, keeper.clock)
            site = Site(name, keeper, dispatcher, lambda number: Cache(folder.cache(number), place.ledger.ledger))
            self._ledger = Ledger(site, self._router)
            if cluster and self._post:
                from counterfoil.ledger import member  # FastStream is slow to load

                here = sha256(f"{socket.gethostname()} {folder.path}".encode()).hexdigest()[:16]
                self._member = member.Member(cluster, self._ledger, Intake(self._router, self._post), here)
            else:
                self._ledger.assign(self._router.numbers)

    def is_ready(self) -> bool:
        in_touch = self._keeper.clock.monotonic() - self._keeper.heard_at < SILENCE_SECONDS
        joined = in_touch and (self._member is None or self._member.joined)
        return joined and (self._ledger is None or self._ledger.ready) and not self._process.stopping.is_set()

    async def run(self, listener: socket.socket | None, *jobs: Coroutine[Any, Any, None]) -> None:
        """`jobs` run beside it until it has stopped."""
        async with AsyncExitStack() as stack:
            if self._post:
                stack.push_async_callback(self._post.close)
            if self._ledger:
                await self._admit_an_admin()
                self._place.folder.write("checkpoint.pub", str(self._keeper.keys.checkpoints.verifier))
                stack.push_async_callback(self._ledger.dispatcher.close)
                jobs += (self._ledger.run(),)
            await stack.enter_async_context(beside(self._keeper.follow(), *jobs))
            if listener:
                await stack.enter_async_context(Server(self._application()).serving(listener))
            async with beside(*([self._member.run()] if self._member else [])):
                await self._process.until_stopped()
                if self._ledger and self._has_gateway:
                    # Its callers wait here for their calls, so it keeps its partitions until those have ended.
                    self._ledger.stop_claiming()
                    await self._drain(self._ledger)
                self._router.closing = True
                if self._ledger:
                    await self._ledger.revoke()
            if self._ledger:
                await self._drain(self._ledger)

    def _application(self) -> ASGIApp:
        place = self._place
        tables = {name: place.tables(name) for name in ALL_PROJECTORS if self._has_gateway}
        metrics = metrics_route(self._ledger, place.log, place.ledger.partitions, tables)
        watching = [*health_routes(self.is_ready), metrics]
        if not self._has_gateway:
            return Routes(watching)
        layers, prover = (
            Layers(tables, place.log, place.ledger.partitions),
            Prover(tables["notary"], self._keeper),
        )
        gateway = Gateway(self._router, layers, prover)
        return application(gateway, *console.routes(gateway), *watching)

    async def _admit_an_admin(self) -> None:
        keeper = self._keeper
        if not keeper.state.actors:
            await keeper.change(AddActor(name=ADMIN, kind=ActorKind.PERSON, roles=(ADMIN,)), None, "first admin")
        if serial := keeper.state.actors[ADMIN].token_serial:
            self._place.folder.write("admin.token", keeper.keys.token(ADMIN, serial))

    async def _drain(self, ledger: Ledger) -> None:
        await asyncio.sleep(0.1)  # a claim that is being appended becomes a call
        if calls := ledger.dispatcher.calls_in_flight:
            logger.info("waiting for %d calls in flight; a second signal stops now, and leaves them unknown", calls)
        await ledger.dispatcher.drain()
