"""The way to the brokers. They advertise these proxies, so that one process can be cut off from them."""

import asyncio
from contextlib import contextmanager, suppress

import psutil


class Network:
    def __init__(self):
        self.servers, self.clients, self.cut_off = [], set(), None

    async def forward(self, port, to):
        loop = asyncio.get_running_loop()
        self.servers.append(await loop.create_server(lambda: Client(self, to), "127.0.0.1", port))

    def _ports_cut_off(self):
        with suppress(psutil.NoSuchProcess):
            return {each.laddr.port for each in self.cut_off.net_connections("tcp4")} if self.cut_off else set()
        return set()

    def admits(self, client):
        return client.port not in self._ports_cut_off()

    @contextmanager
    def without(self, pid, *, silently):
        """Its connections are reset, or else go silent, and then deliver late all that was written to them."""
        self.cut_off = psutil.Process(pid)
        ports = self._ports_cut_off()
        held = [client for client in self.clients if client.port in ports and client.other]
        assert held, "the process has no connection to cut"
        ends = [end.transport for client in held for end in (client, client.other)]
        for end in ends:
            end.pause_reading() if silently else end.abort()
        try:
            yield
        finally:
            self.cut_off = None
            for end in ends:
                if not end.is_closing():
                    end.resume_reading()

    def close(self):
        for each in [*self.servers, *(client.transport for client in self.clients)]:
            each.close()


class End(asyncio.Protocol):
    def __init__(self, other=None):
        self.other = other

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if not self.other.transport.is_closing():
            self.other.transport.write(data)

    def connection_lost(self, _):
        if self.other:
            self.other.transport.close()


class Client(End):
    def __init__(self, network, to):
        super().__init__()
        self.network, self.to, self.early = network, to, []

    def connection_made(self, transport):
        self.transport, self.port = transport, (transport.get_extra_info("peername") or (None, None))[1]
        self.network.clients.add(self)
        if self.network.admits(self):
            self.connecting = asyncio.create_task(self._connect())
        else:
            transport.abort()

    async def _connect(self):
        try:
            _, self.other = await asyncio.get_running_loop().create_connection(lambda: End(self), "127.0.0.1", self.to)
        except OSError:
            self.transport.abort()
        else:
            self.other.transport.close() if self.transport.is_closing() else self.data_received(b"".join(self.early))

    def data_received(self, data):
        super().data_received(data) if self.other else self.early.append(data)

    def connection_lost(self, error):
        self.network.clients.discard(self)
        super().connection_lost(error)
