"""Follows the stream of outcomes, and takes it up again where it broke off."""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from counterfoil.client.channel import ANSWER_SECONDS, PASSING, Channel, turned_away
from counterfoil.client.errors import Unavailable, of_code, of_problem
from counterfoil_events.views import Problem
from counterfoil_projections.published import Mark, OutcomeEvent

RETRY_SECONDS = 0.2


class Following:
    def __init__(self, channel: Channel, after: str | None) -> None:
        self._channel, self._cursor, self._unread = channel, after, b""
        self._gives_up: float | None = None
        self._options: dict[str, Any] = {
            "base_url": channel.url,
            "headers": {"Authorization": f"Bearer {channel.token}", "Accept": "text/event-stream"},
            "timeout": httpx.Timeout(ANSWER_SECONDS, connect=5),
            "trust_env": not channel.is_local,
        }

    def blocking(self) -> Generator[OutcomeEvent | Mark]:
        with httpx.Client(**self._options) as http:
            while True:
                with self._attempt() as query, http.stream("GET", "/v1/outcomes", params=query) as response:
                    if not _is_stream(response):
                        raise turned_away(self._channel.url, response.status_code, response.read())
                    for chunk in response.iter_bytes():
                        yield from self._parse(chunk)
                time.sleep(RETRY_SECONDS)

    async def awaited(self) -> AsyncGenerator[OutcomeEvent | Mark]:
        async with httpx.AsyncClient(**self._options) as http:
            while True:
                with self._attempt() as query:
                    async with http.stream("GET", "/v1/outcomes", params=query) as response:
                        if not _is_stream(response):
                            raise turned_away(self._channel.url, response.status_code, await response.aread())
                        async for chunk in response.aiter_bytes():
                            for item in self._parse(chunk):
                                yield item
                await asyncio.sleep(RETRY_SECONDS)

    @contextmanager
    def _attempt(self) -> Iterator[dict[str, str]]:
        """One connection. Its loss is an error only once the ledger has been away for the client's patience."""
        self._unread, url = b"", self._channel.url
        try:
            yield {"after": self._cursor or ""}
            failure = of_code(Unavailable, "unavailable", f"the ledger at {url} ended the stream")
        except httpx.TransportError as error:
            failure = of_code(Unavailable, "unavailable", f"no ledger answers at {url} ({type(error).__name__})")
        except Unavailable as error:
            failure = error
        self._gives_up = self._gives_up or time.monotonic() + self._channel.patience
        if failure.code not in PASSING or time.monotonic() >= self._gives_up:
            raise failure

    def _parse(self, chunk: bytes) -> Iterator[OutcomeEvent | Mark]:
        """It splits bytes, because httpx would also end a line at a U+2028 in somebody's key."""
        *messages, self._unread = (self._unread + chunk).split(b"\n\n")
        for message in messages:
            fields = dict(line.partition(b": ")[::2] for line in message.split(b"\n"))
            kind = fields.get(b"event")
            if kind == b"problem":
                raise of_problem(Problem.model_validate_json(fields[b"data"]))
            if b"data" in fields and kind in (None, b"mark"):
                item = (Mark if kind else OutcomeEvent).model_validate_json(fields[b"data"])
                self._cursor, self._gives_up = item.cursor, None
                yield item


def _is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")
