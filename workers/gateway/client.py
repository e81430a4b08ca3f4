"""Reaching the cluster through the gateway of a server, and moving to another when that fails."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from orchestrator.config import server_address, settings
from orchestrator.core import limits
from orchestrator.core.errors import BadInput, OrchestratorError, TooLarge, Unreachable, root_cause
from orchestrator.process.channel import as_json
from orchestrator.protocol.cluster import wire
from orchestrator.protocol.cluster.attempts import ReportOutcome
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import WriteXCom
from workers.gateway.connections import FAILURES, Connections, Response

_LONGEST_TIMEOUT_SECONDS = 160.0
_SENT_ALONE_CHARACTERS = 4 * limits.MB  # each takes one or two bytes in a body


class _Server(NamedTuple):
    url: str
    connections: Connections


class _Patience(threading.local):
    """How long a thread waits in silence. It grows, since a proxy may hold back signs of life."""

    seconds = wire.FIRST_TIMEOUT_SECONDS


class GatewayClient:
    """The `ClusterApi` of a worker in a cluster. All its threads share it, and its connections."""

    def __init__(self, urls: str, token: str) -> None:
        """`urls` has the address of one server or load balancer, or several with commas between."""
        if not (token.isascii() and token.isprintable()):
            raise BadInput(f"{settings.TOKEN} is not a token.")
        checked = map(server_address.server_url, urls.strip(", ").split(","))
        self._servers = [_Server(url, Connections(url + wire.PATH)) for url in checked]
        self._server = self._servers[0]
        self._patience = _Patience()
        self._sending_large = threading.Lock()
        self._headers = {
            "authorization": f"Bearer {token}",
            "content-type": "application/json",
            wire.PROTOCOL_HEADER: str(wire.PROTOCOL),
        }

    @property
    def url(self) -> str:
        return self._server.url

    def speak_for(self, worker_id: str) -> None:
        self._headers[wire.WORKER_HEADER] = quote(worker_id, safe=":@+")

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        if sum(map(_xcom_characters, requests)) <= _SENT_ALONE_CHARACTERS:
            return self._send(requests)
        with self._sending_large:  # they would only share the link, each with a copy of its own
            return self._send(requests)

    def _send(self, requests: Sequence[Request[Any]]) -> list[Any]:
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

    def _post(self, server: _Server, body: bytes) -> Response:
        seconds, self._patience.seconds = self._patience.seconds, wire.FIRST_TIMEOUT_SECONDS
        try:
            return server.connections.post(self._headers, body, seconds)
        except TimeoutError:
            self._patience.seconds = min(2 * seconds, _LONGEST_TIMEOUT_SECONDS)
            cause = "no answer in time"
        except FAILURES as error:
            cause = root_cause(error)
        raise Unreachable(f"Cannot reach the server at {server.url}: {cause}.")


def _xcom_characters(request: Request[Any]) -> int:
    """How long the XComs in a request are, which is known without making a copy of them."""
    match request:
        case WriteXCom(value=value, masked=masked):
            return len(value) + len(masked.shown if masked else "")
        case ReportOutcome(outcome=outcome, masked_xcoms=all_masked):
            shown = [each.shown for each in all_masked.values() if each]
            return sum(map(len, [*outcome.xcoms.values(), *shown]))
    return 0


def _read(server: _Server, requests: Sequence[Request[Any]], response: Response) -> list[Any]:
    try:
        return wire.read_answers(requests, response.body)
    except (msgspec.DecodeError, UnicodeError):
        raise _not_the_gateway(server, response) from None


def _not_the_gateway(server: _Server, response: Response) -> OrchestratorError:
    if response.status == 413:
        return TooLarge(f"A proxy in front of {server.url} takes no request of that size.")
    answer = f"{response.status} {response.location}".strip()
    if response.status >= 500:
        return Unreachable(f"Cannot reach the server at {server.url}: it answered {answer}.")
    return Unreachable(
        f"{server.url}{wire.PATH} answered {answer}. "
        "It is no server of orchestrator, or one too old to have a gateway."
    )
