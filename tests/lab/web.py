"""A small HTTP server, for standing in a client's way."""

import json
import ssl
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.api import Json
from lab.pki import KeyPair
from lab.process import Closing


def server_tls(pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    return context


class WebServer(Closing):
    """Answers each GET with the status and JSON that `answer` gives for its path."""

    def __init__(
        self, answer: Callable[[str], tuple[int, Json]], pair: KeyPair | None = None
    ) -> None:
        super().__init__()
        credentials: list[str | None] = []
        self.credentials = credentials
        """Each request's Authorization header."""

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                credentials.append(self.headers["Authorization"])
                status, reply = answer(self.path)
                body = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        server = self.cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if pair:
            server.socket = server_tls(pair).wrap_socket(server.socket, server_side=True)
        self.url = f"{'https' if pair else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        self.cleanup.callback(server.shutdown)
