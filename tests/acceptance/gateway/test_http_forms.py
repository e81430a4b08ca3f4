"""However a proxy words a worker's request, and whatever else it sends that way, it is answered."""

import socket
from http.client import HTTPResponse

import pytest

from orchestrator.protocol.cluster import wire

BODY = b'[{"type":"Greet"}]'
LENGTH = b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
PAGE = b"GET /login HTTP/1.1\r\nHost: server\r\n\r\n"


class Connection:
    def __init__(self, opened):
        self._socket = opened

    def makefile(self, _):
        return self._socket.makefile("rb", buffering=0)  # which reads no part of the next answer

    def answers_to(self, *pieces, count=1):
        for piece in pieces:
            self._socket.sendall(piece)
        return [self._read() for _ in range(count)]

    def _read(self):
        (response := HTTPResponse(self)).begin()
        body = b"".join(iter(lambda: response.read(4096), b""))
        return "greeting" if b"token_id" in body else response.status


@pytest.fixture
def connection(cluster):
    with socket.create_connection(("127.0.0.1", cluster.port)) as opened:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Connection(opened)


def post(token, rest=LENGTH):
    head = f"POST /gateway HTTP/1.1\r\nHost: server\r\nAuthorization: Bearer {token}\r\n"
    return f"{head}{wire.PROTOCOL_HEADER.title()}: {wire.PROTOCOL}\r\n".encode() + rest


def test_one_connection_carries_requests_in_pieces_refusals_and_then_pages(cluster, connection):
    usual = post(cluster.worker_token)
    assert connection.answers_to(usual) == ["greeting"]
    assert connection.answers_to(usual[:40], usual[40:-3], usual[-3:]) == ["greeting"]
    assert connection.answers_to(post("unknown")) == [401]
    assert connection.answers_to(post(cluster.worker_token, b"Content-Length: 0\r\n\r\n")) == [400]
    assert connection.answers_to(PAGE) == [200]
    assert connection.answers_to(usual) == ["greeting"]


@pytest.mark.parametrize(
    "rest",
    [CHUNKED, b"Connection: close\r\n" + LENGTH, b"Expect: 100-continue\r\n" + LENGTH],
    ids=["chunked", "last", "expecting"],
)
def test_a_request_of_another_form_is_answered(cluster, connection, rest):
    assert connection.answers_to(post(cluster.worker_token, rest)) == ["greeting"]


@pytest.mark.parametrize("is_one_piece", [True, False])
def test_requests_that_do_not_wait_are_answered_in_order(cluster, connection, is_one_piece):
    pieces = [post("unknown"), post(cluster.worker_token), PAGE]
    pieces = [b"".join(pieces)] if is_one_piece else pieces
    assert connection.answers_to(*pieces, count=3) == [401, "greeting", 200]


def test_what_is_no_http_is_refused(cluster, connection):
    assert connection.answers_to(post(cluster.worker_token, b"no header\r\n\r\n")) == [400]
