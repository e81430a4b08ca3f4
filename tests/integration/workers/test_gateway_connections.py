"""A worker's connections to a server: kept alive, by TLS, and through a company's proxy."""

import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.certificates import write_certificate
from support.command import wait_for

from workers.gateway.connections import FAILURES, Connections


class Echo(BaseHTTPRequestHandler):
    """It is a proxy too, to itself: a tunnel goes on as TLS on the same connection."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.client_address[1], self.path, dict(self.headers)))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
        if body == b"then hang up":
            self.connection.shutdown(socket.SHUT_RDWR)
            self.server.has_hung_up = self.close_connection = True

    def do_CONNECT(self):
        self.server.seen.append((None, self.path, dict(self.headers)))
        self.send_response(200)
        self.end_headers()
        self.request = self.server.tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def log_message(self, *_):
        pass


@contextmanager
def echoing(tls=None, *, as_proxy=False):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen, server.tls, server.has_hung_up = [], tls, False
        server.handle_error = lambda *_: None
        if tls and not as_proxy:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_connection_carries_small_and_large_bodies_and_is_replaced_once_closed():
    with echoing() as server:
        connections = Connections(f"http://127.0.0.1:{server.server_port}/some path")
        for body in (b"small", bytes(range(256)) * 10_000, b"then hang up"):
            assert connections.post({}, body, 30).body == body
        wait_for(lambda: server.has_hung_up)
        assert connections.post({}, b"again", 30).body == b"again"
    assert len({port for port, _, _ in server.seen[:3]}) == 1
    assert server.seen[0][1] == "/some%20path"


@pytest.fixture
def certificate(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file := write_certificate(tmp_path / "certificate"))
    return file, tls


def test_a_certificate_is_checked(certificate, monkeypatch):
    authority, tls = certificate
    with echoing(tls) as server:
        url = f"https://127.0.0.1:{server.server_port}/"
        with pytest.raises(FAILURES, match="certificate"):
            Connections(url).post({}, b"secret", 30)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority))
        assert Connections(url).post({}, b"secret", 30).body == b"secret"
        with pytest.raises(FAILURES, match="mismatch"):
            Connections(url.replace("127.0.0.1", "localhost")).post({}, b"secret", 30)


@pytest.mark.parametrize(
    ("scheme", "asked_for"), [("http", "http://server.test/gateway"), ("https", "server.test:443")]
)
def test_a_proxy_of_the_environment_is_used(certificate, monkeypatch, scheme, asked_for):
    authority, tls = certificate
    monkeypatch.setenv("no_proxy", "other.test")
    with echoing(tls, as_proxy=True) as proxy:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority))
        monkeypatch.setenv(f"{scheme}_proxy", f"http://me:pass@127.0.0.1:{proxy.server_port}")
        assert Connections(f"{scheme}://server.test/gateway").post({}, b"hi", 30).body == b"hi"
    _, path, headers = proxy.seen[0]
    assert (path, headers["Proxy-Authorization"]) == (asked_for, "Basic bWU6cGFzcw==")
