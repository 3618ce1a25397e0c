"""A loopback proxy that can lose an answer."""

import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread


@contextmanager
def losing_once(port, marker):
    """Yields a port that leads to `port`. The first answer that holds `marker` is cut off instead."""
    lost = []

    def pump(source, sink, watched):
        with suppress(OSError):
            while data := source.recv(65536):
                if watched and marker in data and not lost:
                    lost.append(data)
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    class Relay(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                Thread(target=pump, args=(self.request, server, False), daemon=True).start()
                pump(server, self.request, True)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy.server_address[1]
        proxy.shutdown()
    assert lost
