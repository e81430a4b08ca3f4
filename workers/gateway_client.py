"""Reaching the cluster through the gateway of a server, and moving to another when that fails."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import requests
import urllib3
from requests.adapters import HTTPAdapter

from orchestrator.config import server_address, settings
from orchestrator.core import limits
from orchestrator.core.errors import BadInput, OrchestratorError, TooLarge, Unreachable, root_cause
from orchestrator.process.channel import as_json
from orchestrator.protocol.cluster import wire
from orchestrator.protocol.cluster.interface import Request

_CONNECT_SECONDS = 5.0
_LONGEST_TIMEOUT_SECONDS = 160.0
_IDLE_CONNECTIONS = 16
# A timeout applies to one whole write, so a large body on a slow link must go in pieces.
_PIECE_BYTES = 256 * 1024


class _Server(NamedTuple):
    url: str
    connections: urllib3.HTTPConnectionPool
    target: str  # of the request line


class _Patience(threading.local):
    """How long a thread waits for an answer. It grows, as the answer may be one that takes long."""

    seconds = wire.FIRST_TIMEOUT_SECONDS


class GatewayClient:
    """The `ClusterApi` of a worker in a cluster. All its threads share it, and its connections."""

    def __init__(self, urls: str, token: str) -> None:
        """`urls` has the address of one server or load balancer, or several with commas between."""
        if not (token.isascii() and token.isprintable()):
            raise BadInput(f"{settings.TOKEN} is not a token.")
        self._servers = [_connect(url) for url in urls.strip(", ").split(",")]
        self._server = self._servers[0]
        self._patience = _Patience()
        self._headers = {
            "authorization": f"Bearer {token}",
            "content-type": "application/json",
            wire.PROTOCOL_HEADER: str(wire.PROTOCOL),
        }

    @property
    def url(self) -> str:
        return self._server.url

    def speak_for(self, worker_id: str) -> None:
        self._headers[wire.WORKER_HEADER] = quote(worker_id)

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        server, body = self._server, as_json(requests)
        if len(body) > limits.MESSAGE_BYTES:
            raise TooLarge(f"At most {limits.MESSAGE_BYTES // limits.MB} MB can be sent at once.")
        try:
            return _read(server, requests, self._post(server, body))
        except (Unreachable, wire.OtherProtocol) as error:
            if self._server is server:
                self._server = self._servers[(self._servers.index(server) + 1) % len(self._servers)]
            # Once it has signed on, that is a server being upgraded, and another may still answer.
            if isinstance(error, wire.OtherProtocol) and wire.WORKER_HEADER in self._headers:
                raise Unreachable(str(error)) from None
            raise

    def _post(self, server: _Server, body: bytes) -> urllib3.BaseHTTPResponse:
        seconds, self._patience.seconds = self._patience.seconds, wire.FIRST_TIMEOUT_SECONDS
        pieces = (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))
        try:
            return server.connections.urlopen(
                "POST",
                server.target,
                body if len(body) <= _PIECE_BYTES else pieces,
                {**self._headers, "content-length": str(len(body))},
                retries=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
            )
        except urllib3.exceptions.ReadTimeoutError:
            self._patience.seconds = min(2 * seconds, _LONGEST_TIMEOUT_SECONDS)
            cause = f"no answer for {seconds:.0f} s"
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = root_cause(error)
        raise Unreachable(f"Cannot reach the server at {server.url}: {cause}.")


def _connect(given: str) -> _Server:
    """Set up connections with the proxies and the certificates that client commands would use."""
    url = server_address.server_url(given)
    request = requests.Request("POST", url + wire.PATH).prepare()
    with requests.Session() as session:
        found = session.merge_environment_settings(request.url, {}, None, None, None)
    proxies = {} if server_address.is_loopback(url) else found["proxies"]
    adapter, verify = HTTPAdapter(pool_maxsize=_IDLE_CONNECTIONS), found["verify"] or True
    pool = adapter.get_connection_with_tls_context(request, verify, proxies)
    assert isinstance(pool, urllib3.HTTPConnectionPool)
    adapter.cert_verify(pool, url, verify, None)  # type: ignore[no-untyped-call]
    return _Server(url, pool, adapter.request_url(request, proxies))


def _read(
    server: _Server, requests: Sequence[Request[Any]], response: urllib3.BaseHTTPResponse
) -> list[Any]:
    try:
        if response.status == 200:
            return wire.read_answers(requests, response.data)
        failure = msgspec.json.decode(response.data, type=wire.Failure)
    except ValueError:
        raise _not_the_gateway(server, response) from None
    raise failure.kind(failure.detail)


def _not_the_gateway(server: _Server, response: urllib3.BaseHTTPResponse) -> OrchestratorError:
    if response.status == 413:
        return TooLarge(f"A proxy in front of {server.url} takes no request of that size.")
    answer = f"{response.status} {response.reason} {response.headers.get('location', '')}".strip()
    if response.status >= 500:
        return Unreachable(f"Cannot reach the server at {server.url}: it answered {answer}.")
    return Unreachable(
        f"{server.url}{wire.PATH} answered {answer}. "
        f"It is no server of orchestrator, or one too old to have a gateway."
    )
