"""Answering a worker's POST: who sent it, in which version, and what it asks.

It is plain ASGI in front of the app, whose routing would cost more than a claim does.
"""

from importlib.metadata import version
from urllib.parse import unquote

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge
from orchestrator.process.channel import as_json
from orchestrator.protocol.cluster import wire
from orchestrator.protocol.cluster.heartbeats import Greet
from orchestrator.services.workers.handlers import Sender
from orchestrator.services.workers.service import Batch, WorkerService
from orchestrator.services.workers.worker_tokens import WorkerTokens
from orchestrator.web.gateway.group_commit import GROUPS_AT_ONCE, GroupCommit
from orchestrator.web.gateway.reply import Reply
from orchestrator.web.threads import Threads

_OTHERS_AT_ONCE = 4
# One for each thread. That is all that a server needs for its workers, however many they are.
DATABASE_CONNECTIONS = GROUPS_AT_ONCE + _OTHERS_AT_ONCE + 1
_SMALL_BYTES = 256 * 1024  # what is decoded in the event loop, and may share a commit
_WORKER_HEADER, _PROTOCOL_HEADER = wire.WORKER_HEADER.encode(), wire.PROTOCOL_HEADER.encode()

Headers = dict[bytes, bytes]


class Gateway:
    """Middleware that serves the gateway's path, and passes all else on.

    Tokens, frequent requests and all others have threads of their own, so that neither a flood of
    wrong tokens nor large downloads hold up claims and reports.
    """

    def __init__(
        self, app: ASGIApp, service: WorkerService, tokens: WorkerTokens, root: str = ""
    ) -> None:
        self._paths = (wire.PATH, root + wire.PATH)  # a proxy may or may not strip its own path
        self._app, self._service, self._tokens = app, service, tokens
        self._token_thread = Threads(1, "gateway-tokens")
        self._other_threads = Threads(_OTHERS_AT_ONCE, "gateway")
        self._group_commit = GroupCommit(service, self._other_threads)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] not in self._paths:
            return await self._app(scope, receive, send)
        reply = Reply(send)
        try:
            await self._answer(dict(scope["headers"]), receive, reply)
        except ClientDisconnect:
            pass
        except Exception as error:
            await reply.refuse(error)
        return None

    async def _answer(self, headers: Headers, receive: Receive, reply: Reply) -> None:
        sender = await self._sender(headers)
        _require_same_protocol(headers)
        body = await _read(headers, receive)
        batch = _batch(sender, body) if len(body) <= _SMALL_BYTES else None
        if batch and batch.can_share_a_commit:
            await reply.finish(as_json(await self._group_commit.answer(batch)))
        else:
            work = self._other_threads.run(
                lambda: self._answer_alone(batch or _batch(sender, body))
            )
            await reply.finish(await reply.keep_waiting_for(work))

    def _answer_alone(self, batch: Batch) -> bytes:
        return as_json(self._service.answer(batch))

    async def _sender(self, headers: Headers) -> Sender:
        secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")[2]
        worker_id = unquote(headers.get(_WORKER_HEADER, b"").decode("latin-1"))
        if len(worker_id) > 2 * limits.ID_LENGTH:
            raise BadInput("The worker's id is too long.")
        return self._tokens.recall(secret, worker_id) or await self._token_thread.run(
            lambda: self._tokens.check(secret, worker_id)
        )


def _require_same_protocol(headers: Headers) -> None:
    if (theirs := headers.get(_PROTOCOL_HEADER, b"none").decode("latin-1")) != str(wire.PROTOCOL):
        raise wire.OtherProtocol(
            f"The server is orchestrator {version('orchestrator')}, with protocol {wire.PROTOCOL}, "
            f"and this worker has protocol {theirs[:20]}. Install the server's version here."
        )


async def _read(headers: Headers, receive: Receive) -> bytearray:
    body, most = bytearray(), limits.MESSAGE_BYTES
    declared = int(headers.get(b"content-length", 0))
    while declared <= most and len(body) <= most:
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message["body"]
        if not message["more_body"] and len(body) <= most:
            return body
    raise TooLarge(f"A worker can send at most {most // limits.MB} MB at once.")


def _batch(sender: Sender, body: bytearray) -> Batch:
    requests = wire.read_requests(body)
    if not sender.worker_id and requests != [Greet()]:
        raise BadInput(f"The header {wire.WORKER_HEADER} is missing.")
    return Batch(sender, requests)
