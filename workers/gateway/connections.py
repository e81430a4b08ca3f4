"""Posting to one URL over connections that are kept alive.

`http.client` connects, and `httptools` reads the answer. A whole client library costs five times
the CPU for each request, which is a twentieth of what a short task costs in all.
"""

import select
import socket
import ssl
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

import httptools
import requests
from requests.adapters import HTTPAdapter

from orchestrator.config.server_address import is_loopback
from orchestrator.core.errors import BadInput

_CONNECT_SECONDS = 5.0
_MOST_IDLE = 16
# A timeout applies to one whole write, so a large body on a slow link must go in pieces.
_PIECE_BYTES = 256 * 1024

FAILURES = (OSError, HTTPException, httptools.HttpParserError, httptools.HttpParserUpgrade)


class Response:
    """An answer, which httptools fills in by calling the `on_` methods."""

    def __init__(self) -> None:
        self.status, self.location, self.body = 0, "", bytearray()
        self.is_whole = self.keeps_alive = False
        self.parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"location":
            self.location = value.decode("latin-1")

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_headers_complete(self) -> None:
        assert self.parser
        self.status = self.parser.get_status_code()
        self.keeps_alive = self.parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.is_whole = self.status >= 200


class Connections:
    """Connections to one URL, with the proxy and the certificates that client commands use."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._idle: deque[socket.socket] = deque()
        with requests.Session() as session:
            found = session.merge_environment_settings(url, {}, None, None, None)
        proxy = None if is_loopback(url) else requests.utils.select_proxy(url, found["proxies"])
        self._proxy = urlsplit(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        if self._proxy and self._proxy.scheme != "http":
            raise BadInput(f"A worker can use only an http:// proxy. Add {url} to NO_PROXY.")
        self._for_proxy = HTTPAdapter().proxy_headers(self._proxy.geturl()) if self._proxy else {}
        self._tls = _tls_context(found["verify"]) if self._url.scheme == "https" else None
        is_forwarded = self._proxy and not self._tls
        target = quote(url if is_forwarded else self._url.path, safe="%/:[]")
        host = self._url.netloc.encode("idna").decode()
        headers = {"host": host, **(self._for_proxy if is_forwarded else {})}
        self._start = f"POST {target} HTTP/1.1\r\n{_lines(headers)}"

    def post(self, headers: Mapping[str, str], body: bytes, seconds: float) -> Response:
        """Raises one of `FAILURES`, such as TimeoutError after so many seconds of silence."""
        head = f"{self._start}{_lines(headers)}content-length: {len(body)}\r\n\r\n".encode()
        connection = self._take_idle() or self._connect()
        try:
            if connection.gettimeout() != seconds:
                connection.settimeout(seconds)
            is_sent = _send(connection, head, body)
            response = _receive(connection)
        except BaseException:
            connection.close()
            raise
        if is_sent and response.keeps_alive and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()
        return response

    def _take_idle(self) -> socket.socket | None:
        with suppress(IndexError):
            while _is_readable(connection := self._idle.pop()):  # the other end has closed it
                connection.close()
            return connection
        return None

    def _connect(self) -> socket.socket:
        first = self._proxy or self._url
        address = first.netloc.rpartition("@")[2]
        if self._tls is None:
            opener = HTTPConnection(address, timeout=_CONNECT_SECONDS)
        else:
            opener = HTTPSConnection(address, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._proxy:
                opener.port = self._proxy.port or 80
                opener.set_tunnel(self._url.netloc, headers=self._for_proxy)
        opener.connect()
        connection: socket.socket = opener.sock
        return connection


def _tls_context(bundle: object) -> ssl.SSLContext:
    """Trust what the system and certifi trust, or only what `REQUESTS_CA_BUNDLE` names."""
    if not isinstance(bundle, str):
        context = ssl.create_default_context()
        context.load_verify_locations(requests.utils.DEFAULT_CA_BUNDLE_PATH)
        return context
    try:
        if Path(bundle).is_dir():
            return ssl.create_default_context(capath=bundle)
        return ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise BadInput(f"Cannot read the certificates in {bundle}: {error}") from None


def _lines(headers: Mapping[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


def _is_readable(connection: socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLIN)
    return bool(watch.poll(0))


def _send(connection: socket.socket, head: bytes, body: bytes) -> bool:
    """Return False if the other end hung up meanwhile. It may have said why."""
    try:
        connection.sendall(head + body[:_PIECE_BYTES])
        for at in range(_PIECE_BYTES, len(body), _PIECE_BYTES):
            connection.sendall(body[at : at + _PIECE_BYTES])
    except (ConnectionError, ssl.SSLEOFError):
        return False
    return True


def _receive(connection: socket.socket) -> Response:
    response = Response()
    assert response.parser
    try:
        while not response.is_whole and (data := connection.recv(64 * 1024)):
            response.parser.feed_data(data)
    finally:
        response.parser = None  # the two refer to each other, and would keep a large body alive
    # An answer with no length ends with its connection.
    if not (response.is_whole or (response.status and not response.keeps_alive)):
        raise ConnectionError("it closed the connection")
    return response
