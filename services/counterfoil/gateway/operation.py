"""One entry in the API's table."""

from collections.abc import Awaitable, Callable
from types import NoneType
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel

from counterfoil.gateway.gateway import Call, Gateway, Stream


class Operation:
    """Its function's annotations give the models of its body, its query and its answer."""

    def __init__(
        self, route: str, run: Callable[[Gateway, Call[Any, Any]], Awaitable[BaseModel]], stream: Stream | None = None
    ) -> None:
        self.route, self.run, self.stream = route, run, stream
        self.method, self.path = route.split()
        self.name = f"{run.__module__.rpartition('.')[2]}.{run.__name__}"
        hints = get_type_hints(run)
        body, query = get_args(hints["call"])
        self.body: type[BaseModel] | None = None if body is NoneType else body
        self.query: type[BaseModel] = query
        self.answer: type[BaseModel] = hints["return"]
