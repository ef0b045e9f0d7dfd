"""A small read-only HTTP server on a background thread."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from socketserver import TCPServer
from urllib.parse import parse_qsl, urlsplit

from stream_cp.errors import ConfigError


@dataclass(frozen=True)
class Request:
    """What a route may know of a GET."""

    host: str
    query: Mapping[str, str]


@dataclass(frozen=True)
class Response:
    """The body comes in pieces, so that a large one is never copied to be joined."""

    body: Sequence[bytes | memoryview]
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)


Routes = Mapping[str, Callable[[Request], Response]]


def plain(text: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    """One line of text."""
    return Response([f"{text}\n".encode()], status=status)


def is_loopback(host: str) -> bool:
    """Whether only this machine can be meant by `host`."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def serving(host: str, port: int, routes: Routes) -> Iterator[str]:
    """Serve `routes` for the length of the block, and give the base URL."""
    url_host = f"[{host}]" if ":" in host else host
    try:
        server = _Server(host, port, routes)
    except OSError as error:
        raise ConfigError(
            f"metrics.listen: cannot listen on {url_host}:{port}: {error.strerror}"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://{url_host}:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.routes = routes
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own waits on a reverse DNS look-up


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # a scraper that gave up, or a closed tab
            super().handle()

    def do_GET(self) -> None:
        for piece in self._answer().body:
            self.wfile.write(piece)

    def do_HEAD(self) -> None:
        self._answer()

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes and probes would drown the service's own log."""

    def _answer(self) -> Response:
        """Find the response and send its headers."""
        path, _, query = self.path.partition("?")
        if route := self.server.routes.get(path):
            response = route(Request(self._host(), dict(parse_qsl(query, keep_blank_values=True))))
        else:
            response = plain(f"Try {', '.join(self.server.routes)}", HTTPStatus.NOT_FOUND)
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(sum(map(len, response.body))))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        return response

    def _host(self) -> str:
        try:
            return urlsplit(f"//{self.headers.get('Host', '')}").hostname or ""
        except ValueError:
            return ""
