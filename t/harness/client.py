"""HTTP clients for loopback."""

import contextlib
import http.client
import json
import socket
import ssl
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any, Iterable, Mapping

import h2.connection
import h2.events

from .waiting import PATIENCE

Headers = Mapping[str, Any]
Body = bytes | str | Iterable[bytes] | None


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


def connect(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), PATIENCE)


def read_reply(connection: socket.socket, method: str = "POST") -> Reply:
    response = http.client.HTTPResponse(connection, method=method)
    with contextlib.closing(response):
        response.begin()
        return Reply(response.status, response.headers, response.read())


def request(port: int, method: str, path: str, body: Body = None,
            headers: Headers = {}, ca: Path | None = None) -> Reply:
    """One HTTP/1.1 request. A list of bytes is sent chunked."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with contextlib.closing(connection):
        connection.sock = connect(port)
        if ca:
            connection.sock = ssl.create_default_context(cafile=ca).wrap_socket(
                connection.sock, server_hostname="localhost")
        # The server may refuse before it has read the whole body.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, path, body.encode()
                               if isinstance(body, str) else body, headers)
        return read_reply(connection.sock, method)


def post_http2(port: int, path: str, body: bytes,
               headers: Headers = {}) -> Reply:
    """One cleartext HTTP/2 POST, without Content-Length."""
    session = h2.connection.H2Connection()
    session.initiate_connection()
    session.send_headers(1, [(":method", "POST"), (":scheme", "http"),
                             (":authority", "localhost"), (":path", path),
                             *headers.items()], end_stream=not body)
    unsent, reply = memoryview(body), Reply(0, Message(), b"")
    with connect(port) as connection:
        while True:
            while room := min(len(unsent), session.max_outbound_frame_size,
                              session.local_flow_control_window(1)):
                session.send_data(1, bytes(unsent[:room]), room == len(unsent))
                unsent = unsent[room:]
            connection.sendall(session.data_to_send())
            received = connection.recv(65536)
            assert received, "the connection closed before the reply ended"
            for event in session.receive_data(received):
                if isinstance(event, h2.events.ResponseReceived):
                    for name, value in event.headers:
                        reply.headers[name.decode()] = value.decode()
                    reply.status = int(reply.headers[":status"])
                elif isinstance(event, h2.events.DataReceived):
                    reply.body += event.data
                elif isinstance(event, h2.events.StreamEnded):
                    return reply
