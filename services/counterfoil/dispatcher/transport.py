"""An httpx transport that writes each request to one connection, once.

Other transports repeat a request on a cut connection, or cannot say whether a byte left. This one never retries and
never follows a redirect, and it awaits the `trace` extension just before it writes.
"""

import asyncio
import socket
import ssl
import struct
from collections import defaultdict
from functools import cached_property
from typing import cast

import httptools
import httpx

MAX_REPLY_BYTES = 2**20
IDLE_SECONDS = 1.0  # below servers' keep-alive, because a request that meets a closing connection is unknown
SENDING = "http11.send_request_headers.started"
Origin = tuple[bytes, bytes, int | None]


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.idle_since = 0.0
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[httpx.Response] | None = None
        self.on_message_begin()

    def exchange(self, request: bytes) -> asyncio.Future[httpx.Response]:
        self._reply, self._size = asyncio.get_running_loop().create_future(), 0
        self.on_message_begin()
        self.transport.write(request)
        return self._reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # After a plain close the kernel would go on delivering the request, for minutes. This resets instead.
        self._reset_on_close(True)

    def close_in_good_order(self) -> None:
        if not self.transport.is_closing():
            self._reset_on_close(False)
            self.transport.close()

    def _reset_on_close(self, on: bool) -> None:
        if connected := self.transport.get_extra_info("socket"):
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", on, 0))

    def data_received(self, data: bytes) -> None:
        if self._reply is None or self._reply.done():
            self.transport.abort()
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(httpx.RemoteProtocolError("the reply is not HTTP"))
        self._size += len(data)
        if self._size > MAX_REPLY_BYTES:
            if self._code:
                self._finish(too_large=True)
            self._fail(httpx.RemoteProtocolError("the reply's headers are too large"))

    def connection_lost(self, error: Exception | None) -> None:
        framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self._headers)
        if self._code and not framed and error is None:
            self._finish()
        self._fail(httpx.ReadError("the connection was cut before a whole reply came"))

    def on_message_begin(self) -> None:
        if self._reply is not None and self._reply.done():
            self.transport.abort()  # a reply that nobody asked for must never answer the next request
        self._code = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        code = self._parser.get_status_code()
        self._code = code if code >= 200 else 0

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if self._code:
            self._finish()
            if not self._parser.should_keep_alive() or self.transport.get_write_buffer_size():
                self.transport.abort()

    def _finish(self, *, too_large: bool = False) -> None:
        if self._reply is not None and not self._reply.done():
            body = httpx.ByteStream(b"" if too_large else b"".join(self._body))
            extensions = {"too_large": too_large}
            self._reply.set_result(
                httpx.Response(self._code, headers=self._headers, stream=body, extensions=extensions)
            )

    def _fail(self, error: httpx.TransportError) -> None:
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error)
        self.transport.abort()


class SendOnceTransport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._idle: defaultdict[Origin, list[_Connection]] = defaultdict(list)
        self._sweep: asyncio.TimerHandle | None = None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, loop = request.url, asyncio.get_running_loop()
        origin = (url.raw_scheme, url.raw_host, url.port)
        head = [
            b"%b %b HTTP/1.1" % (request.method.encode(), request.extensions.get("target") or url.raw_path),
            *map(b": ".join, request.headers.raw),
        ]
        message = b"\r\n".join([*head, b"", b"".join(cast(httpx.ByteStream, request.stream))])
        connection = self._reuse(origin, loop.time()) or await self._connect(request)
        try:
            if trace := request.extensions.get("trace"):
                await trace(SENDING, {})
            response = await connection.exchange(message)
        except BaseException:
            connection.transport.abort()
            raise
        connection.idle_since = loop.time()
        self._idle[origin].append(connection)
        self._sweep = self._sweep or loop.call_later(IDLE_SECONDS, self._close_idle)
        return response

    def _reuse(self, origin: Origin, now: float) -> _Connection | None:
        idle = self._idle[origin]
        while idle:
            connection = idle.pop()
            if not connection.transport.is_closing() and now - connection.idle_since < IDLE_SECONDS:
                return connection
            connection.close_in_good_order()
        return None

    async def _connect(self, request: httpx.Request) -> _Connection:
        url, secure = request.url, request.url.scheme == "https"
        try:
            async with asyncio.timeout(request.extensions.get("timeout", {}).get("connect")):
                _, connection = await asyncio.get_running_loop().create_connection(
                    _Connection,
                    url.raw_host.decode(),
                    url.port or (443 if secure else 80),
                    ssl=self._tls if secure else None,
                )
        except (OSError, OverflowError) as error:
            raise httpx.ConnectError(f"no connection to {url.netloc.decode()}: {str(error) or 'timed out'}") from error
        if connection.transport.is_closing():
            raise httpx.ConnectError(f"{url.netloc.decode()} closed the connection at once")
        return connection

    def _close_idle(self, *, older_than: float = IDLE_SECONDS) -> None:
        loop = asyncio.get_running_loop()
        for idle in self._idle.values():
            stale = [connection for connection in idle if loop.time() - connection.idle_since >= older_than]
            del idle[: len(stale)]
            for connection in stale:
                connection.close_in_good_order()
        self._sweep = loop.call_later(IDLE_SECONDS, self._close_idle) if any(self._idle.values()) else None

    async def aclose(self) -> None:
        self._close_idle(older_than=0)
