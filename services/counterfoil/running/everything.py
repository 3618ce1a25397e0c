"""`up`, and `serve` for the ledger or the gateway."""

import asyncio
import os
import socket
import sys
from contextlib import nullcontext
from ipaddress import ip_address

from counterfoil.folder import Folder
from counterfoil.gateway import links
from counterfoil.log.kafka import Cluster
from counterfoil.running.children import supervise
from counterfoil.running.node import Node
from counterfoil.running.opening import Opened, opened
from counterfoil.running.policy_file import PolicyFile
from counterfoil.running.process import Process
from counterfoil.running.projecting import follow_embedded
from counterfoil_events.authority import Authority
from counterfoil_events.commands import Caller
from counterfoil_events.policy import ADMIN
from counterfoil_projections.folding import ALL_PROJECTORS


async def up(
    process: Process,
    folder: Folder,
    cluster: Cluster | None,
    listener: socket.socket,
    partitions: int,
    file: PolicyFile | None,
) -> None:
    async with opened(folder, cluster, create_with=partitions) as place:
        keeper = await place.keeper()
        if file:
            await file.apply(keeper, folder)
        keeper.state.policy.must_have(os.environ)
        node = Node(process, place, keeper, ledger=True, gateway=True)
        if cluster:
            projectors = [supervise(name, folder, cluster) for name in ALL_PROJECTORS]
        else:
            projectors = [follow_embedded(name, place) for name in ALL_PROJECTORS]
        await node.run(listener, *projectors, _announce(node, place, listener, keeper.state))


async def alone(
    process: Process, role: str, folder: Folder, cluster: Cluster, listener: socket.socket | None, partitions: int
) -> None:
    is_ledger = role == "ledger"
    with folder.locked() if is_ledger else nullcontext():
        async with opened(folder, cluster, create_with=partitions if is_ledger else None, wait=True) as place:
            keeper = await place.keeper()
            if is_ledger:
                keeper.state.policy.must_have(os.environ)
            node = Node(process, place, keeper, ledger=is_ledger, gateway=not is_ledger)
            first_gateway = listener and not is_ledger and not folder.read("url")
            await node.run(listener, *([_announce(node, place, listener)] if listener and first_gateway else []))


async def _announce(node: Node, place: Opened, listener: socket.socket, authority: Authority | None = None) -> None:
    """The folder has its `url` only while this ledger runs, so the admin's token goes to no later user of the port."""
    while not node.is_ready():
        await asyncio.sleep(0.01)
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    place.folder.write("url", url)
    log = f"Kafka at {place.cluster.servers}" if place.cluster else "an embedded file"
    lines = [f"Counterfoil is ready at {url}", f"  log    {log}", f"  admin  {place.folder.path / 'admin.token'}"]
    # Output that is collected must hold no link that works from another machine.
    private = sys.stdout.isatty() or ip_address(listener.getsockname()[0]).is_loopback
    if private and authority and (serial := authority.actors[ADMIN].token_serial):
        link = url + links.issue(Caller(ADMIN, serial))
        lines.append(f"  open   {link}  (the console, as admin: once, within {links.MINUTES} minutes)")
    print(*lines, sep="\n", flush=True)
    try:
        await asyncio.Future()
    finally:
        (place.folder.path / "url").unlink(missing_ok=True)
