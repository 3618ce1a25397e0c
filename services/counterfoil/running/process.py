"""What every service's process has: its loop, its signals, its log of errors and its HTTP port."""

import asyncio
import gc
import resource
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvicorn
import uvloop
from aiokafka.errors import KafkaError
from starlette.types import ASGIApp

from counterfoil.errors import SetupError
from counterfoil.log.port import LogUnavailable
from counterfoil.running.logs import start_logging
from counterfoil_events.event import UnknownEvent

MAX_OPEN_FILES = 65536
LAST_ANSWER_SECONDS = 12  # one question through Kafka can take nearly this long to fail


class Process:
    """The first SIGTERM or Ctrl-C lets a running service finish its work. Any other stops it at once."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self._running = False

    def run(self, service: Callable[["Process"], Awaitable[None]]) -> None:
        start_logging()
        with suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(MAX_OPEN_FILES, hard % 2**63)), hard))
        tune_the_collector()
        try:
            uvloop.run(self._main(service))
        except* (SetupError, UnknownEvent, LogUnavailable) as errors:
            raise SetupError(_first(errors)) from None

    async def _main(self, service: Callable[["Process"], Awaitable[None]]) -> None:
        self._task = asyncio.current_task()
        asyncio.get_running_loop().set_exception_handler(_unless_kafkas)
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        with suppress(asyncio.CancelledError):
            await service(self)

    def stop(self) -> None:
        if self._task and (self.stopping.is_set() or not self._running):
            self._task.cancel()
        self.stopping.set()

    async def until_stopped(self) -> None:
        self._running = True
        gc.freeze()
        await self.stopping.wait()


def _unless_kafkas(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A client that we gave up on fails its futures later, when nobody waits for them."""
    if not isinstance(context.get("exception"), KafkaError):
        loop.default_exception_handler(context)


def tune_the_collector() -> None:
    gc.set_threshold(50_000, 20, 100)  # a service makes many short-lived objects, and few cycles


def _first(error: BaseException) -> str:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


@asynccontextmanager
async def beside(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Runs the jobs for as long as the block lasts. If one fails, so does the block."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in jobs]
        yield
        for task in tasks:
            task.cancel()


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        raise SetupError(
            f"Port {port} on {host} is in use or not allowed ({error.errno}). Choose another --port."
        ) from None


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False, "date_header": False}
        limits: dict[str, Any] = {"timeout_graceful_shutdown": 3, "timeout_keep_alive": 75, "backlog": 4096}
        super().__init__(uvicorn.Config(app, interface="asgi3", lifespan="off", proxy_headers=False, **quiet, **limits))

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """`serve` would take over the signals."""
        self.config.load()
        self.lifespan = self.config.lifespan_class(self.config)
        await self.startup([listener])
        try:
            yield
            self.config.timeout_graceful_shutdown = LAST_ANSWER_SECONDS
        finally:
            await self.shutdown([listener])
