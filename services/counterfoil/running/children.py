"""On Kafka, `up` runs each projector as a process of its own, and starts again one that ends."""

import asyncio
import logging
import os
import sys
from contextlib import suppress

logger = logging.getLogger("counterfoil")
RESTART_SECONDS = 2


async def supervise(role: str, options: list[str]) -> None:
    command = [sys.executable, "-P", "-m", "counterfoil", "serve", role, "--tied", *options]
    env = {name: value for name, value in os.environ.items() if name not in ("COUNTERFOIL_SECRET", "COUNTERFOIL_PORT")}
    while True:
        child = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE, env=env)
        try:
            code = await child.wait()
        finally:
            with suppress(ProcessLookupError):
                child.kill()  # its tables and position change together, so it has nothing to finish
            await child.wait()
        if code:
            logger.warning("the %s projector ended with code %d, and will be started again", role, code)
        await asyncio.sleep(RESTART_SECONDS)


def tie_to_parent() -> None:
    """Standard input is a pipe from `up`, which closes however `up` ends."""
    asyncio.get_running_loop().add_reader(0, os._exit, 0)
