"""An HTTP server that records what endpoints are sent."""

import contextlib
import http.server
import json
import ssl
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from typing import Any, Callable

from .tls import Certificate
from .waiting import PATIENCE, eventually


@dataclass
class Call:
    method: str
    path: str
    headers: Message
    body: bytes
    time: float

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Answer:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


Responder = Callable[[Call], Answer | int | None]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Receiver"

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        call = Call(self.command, self.path, self.headers,
                    self.rfile.read(length), time.time())
        answer = None
        if len(call.body) == length:
            self.server.calls.append(call)
            answer = self.server.respond(call)
        if answer is None:
            self.close_connection = True
            return
        if isinstance(answer, int):
            answer = Answer(answer)
        self.send_response(answer.status)
        for name, value in {"Content-Length": str(len(answer.body)),
                            **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_POST

    def log_message(self, *_: Any) -> None:
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """Keeps every request in `calls`, and answers with `respond(call)`.

    That returns a status, an Answer, or None to hang up. It runs on the
    connection's own thread, so it may block, and can be replaced at any time.
    """

    request_queue_size = 1024

    def __init__(self, port: int, respond: Responder = lambda call: 200,
                 tls: Certificate | None = None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.port = port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        self.calls: list[Call] = []
        self.respond = respond
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.cert, tls.key)
            self.socket = context.wrap_socket(self.socket, server_side=True,
                                              do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.02],
                         daemon=True).start()

    def wait(self, count: int = 1, timeout: float = PATIENCE) -> list[Call]:
        """Returns the calls so far, once there are at least `count`."""
        __tracebackhide__ = True
        eventually(lambda: min(len(self.calls), count), count,
                   timeout=timeout, what="calls to the receiver")
        return list(self.calls)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
