"""On Kafka, `up` runs each projector as a process of its own, and starts again one that ends.

They are forked from one process that has loaded their code, so they start at once and share that memory.
"""

import asyncio
import logging
import multiprocessing
import os
import sys
from multiprocessing import forkserver

from setproctitle import setproctitle

from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.log.kafka import Cluster
from counterfoil.running import projecting
from counterfoil.running.process import Process

logger = logging.getLogger("counterfoil")
RESTART_SECONDS = 1
NICENESS = 10  # callers wait for the ledger, so on a full machine it goes first


def prepare() -> None:
    """Loading goes on while Kafka and the ledger start."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would import from the working folder, where an agent may write
    multiprocessing.set_forkserver_preload([__name__, "counterfoil.projector.kafka"])
    forkserver.ensure_running()


async def supervise(role: str, folder: Folder, cluster: Cluster) -> None:
    loop = asyncio.get_running_loop()
    while True:
        child = multiprocessing.get_context("forkserver").Process(
            target=_run, args=(role, folder, cluster), daemon=True
        )
        await asyncio.to_thread(child.start)
        loop.add_reader(child.sentinel, (ended := asyncio.Event()).set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(child.sentinel)
            child.kill()  # its tables and position change together, so it has nothing to finish
            child.join()
        if child.exitcode:
            logger.warning("the %s projector ended with code %d, and will be started again", role, child.exitcode)
        await asyncio.sleep(RESTART_SECONDS)


def _run(role: str, folder: Folder, cluster: Cluster) -> None:
    async def service(process: Process) -> None:
        if parent := multiprocessing.parent_process():
            asyncio.get_running_loop().add_reader(parent.sentinel, os._exit, 0)  # however `up` ends
        await projecting.serve(process, role, folder, cluster, None)

    os.nice(NICENESS)
    setproctitle(f"counterfoil serve {role}")
    try:
        Process().run(service)
    except SetupError as error:
        sys.exit(str(error))
