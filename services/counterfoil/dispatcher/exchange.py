"""One request to a target, and what came back."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast
from urllib.parse import quote

import httpx

from counterfoil.dispatcher.transport import SENDING
from counterfoil_events import strict_json
from counterfoil_events.expressions import FAILED
from counterfoil_events.outbound import Outbound
from counterfoil_events.refusals import Refusal
from counterfoil_events.replies import Reply

URL = re.compile(r"(\w+://[^/?]*)/?(.*)", re.DOTALL)


class NoReply(Exception):
    """`sent` is False only when provably no byte of the request left."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.reason, self.sent = reason, sent


class Exchange:
    """Its transport reads the whole reply, up to a limit, before it returns."""

    def __init__(self, transport: httpx.AsyncBaseTransport, in_time: Callable[[], bool] = lambda: True) -> None:
        self._transport, self._in_time = transport, in_time
        self._sent = False
        self.logins: list[str] = []
        """What a URL's user and password became in the Authorization header."""

    async def run(self, build: Callable[[], Outbound], connect_seconds: float, close_seconds: float) -> Reply:
        try:
            async with asyncio.timeout(close_seconds):
                response = await self._transport.handle_async_request(self._request(build(), connect_seconds))
                content = b"".join(cast(httpx.ByteStream, response.stream))
        except TimeoutError:
            raise NoReply("no reply came in time, and the connection was closed", sent=self._sent) from None
        except Refusal as refusal:
            raise NoReply(refusal.detail, sent=False) from None
        except (httpx.HTTPError, OSError, ValueError) as error:
            raise NoReply(str(error) or type(error).__name__, sent=self._sent) from None
        headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw}
        unreadable = response.extensions.get("too_large") or headers.get("content-encoding", "identity") != "identity"
        return Reply(response.status_code, headers, FAILED if unreadable else _body(content))

    def _request(self, outbound: Outbound, connect_seconds: float) -> httpx.Request:
        parts = URL.fullmatch(outbound.url)
        url, host, login = _origin(parts[1] if parts else "")
        assert parts
        headers = {"host": host, "user-agent": "counterfoil", "accept-encoding": "identity"}
        if login:
            self.logins.append(login)
            headers["authorization"] = f"Basic {login}"
        target = quote(f"/{parts[2]}", safe="%/?=&:@!$'()*+,;[]").encode()
        if outbound.body or outbound.method != "GET":
            headers["content-length"] = str(len(outbound.body))
        headers |= outbound.headers
        if not "".join(headers.values()).isprintable():
            raise ValueError("a variable in one of the tool's headers holds a control character")
        return httpx.Request(
            outbound.method,
            url,
            headers=[(name.encode(), value.encode()) for name, value in headers.items()],
            stream=httpx.ByteStream(outbound.body),
            extensions={"target": target, "trace": self._trace, "timeout": {"connect": connect_seconds}},
        )

    async def _trace(self, name: str, _: Any) -> None:
        if name == SENDING:
            if not self._in_time():
                raise httpx.ConnectTimeout("the claim's deadline passed first")
            self._sent = True


@lru_cache(maxsize=256)
def _origin(text: str) -> tuple[httpx.URL, str, str]:
    """The URL, its Host header and its login. Parsing one takes longer than sending a request."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:  # its words could quote part of a password
        raise ValueError("the tool's URL is not valid; percent-encode any / ? or # in its login") from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ValueError("the tool's URL is not an http or https URL")
    return (
        url,
        url.netloc.decode(),
        b64encode(f"{url.username}:{url.password}".encode()).decode() if url.userinfo else "",
    )


def _body(content: bytes) -> Any:
    with suppress(Refusal):
        return strict_json.loads(content, big_integers=True)
    return content.decode(errors="replace") or None
