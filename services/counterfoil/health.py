"""The two questions that every service answers over HTTP: is it alive, and can it take work?"""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route


def health_routes(is_ready: Callable[[], bool]) -> list[Route]:
    async def alive(_: Request) -> PlainTextResponse:
        return PlainTextResponse("alive")

    async def ready(_: Request) -> PlainTextResponse:
        return PlainTextResponse("ready") if is_ready() else PlainTextResponse("not ready", 503)

    return [Route("/healthz", alive), Route("/readyz", ready)]
