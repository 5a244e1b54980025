"""The runtime's end of a port-forward. The real API server and kubelet relay to it.

All pods share the lab's network, so a forwarded port is that port of its loopback.
"""

import socket
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve
from websockets.typing import Subprotocol

PROTOCOL = Subprotocol("v4.channel.k8s.io")
# The first byte of every message names its channel.
DATA, ERROR = b"\0", b"\1"


class PortForwarder:
    def __init__(self) -> None:
        self._server = serve(_forward, "127.0.0.1", 0, subprotocols=[PROTOCOL], ping_interval=None)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def url(self, port: int) -> str:
        return f"http://127.0.0.1:{self._server.socket.getsockname()[1]}/{port}"

    def stop(self) -> None:
        self._server.shutdown()


def _forward(tunnel: ServerConnection) -> None:
    assert tunnel.request
    port = int(tunnel.request.path.strip("/").partition("?")[0])
    for channel in (DATA, ERROR):
        tunnel.send(channel + port.to_bytes(2, "little"))
    try:
        with socket.create_connection(("127.0.0.1", port)) as target, suppress(ConnectionClosed):
            threading.Thread(target=_pass_inward, args=(tunnel, target), daemon=True).start()
            while chunk := target.recv(65536):
                tunnel.send(DATA + chunk)
    except OSError as error:
        tunnel.send(ERROR + f"error forwarding port {port}: {error}".encode())


def _pass_inward(tunnel: ServerConnection, target: socket.socket) -> None:
    with suppress(OSError, ConnectionClosed):
        while True:
            target.sendall(tunnel.recv(decode=False)[len(DATA) :])
