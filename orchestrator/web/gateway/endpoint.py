"""Answering a worker's POST: who sent it, in which version, and what it asks.

It is plain ASGI in front of the app, whose routing would cost more than a claim does.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, OrchestratorError, TooLarge
from orchestrator.process.channel import as_json
from orchestrator.process.large_messages import COPYING, consume
from orchestrator.protocol.cluster import wire
from orchestrator.protocol.cluster.heartbeats import Greet
from orchestrator.services.workers.handlers import Sender
from orchestrator.services.workers.in_sets import SetService
from orchestrator.services.workers.service import Batch, WorkerService
from orchestrator.services.workers.worker_tokens import WorkerTokens
from orchestrator.web.gateway.group_commit import GROUPS_AT_ONCE, GroupCommit
from orchestrator.web.gateway.reply import Reply
from orchestrator.web.gateway.set_commit import OnAnswer, SetCommit
from orchestrator.web.threads import Threads, settle

_OTHERS_AT_ONCE = 4
# One for each thread. With one for each kind of set, they serve any number of workers.
DATABASE_CONNECTIONS = GROUPS_AT_ONCE + _OTHERS_AT_ONCE + 1
SMALL_BYTES = 256 * 1024  # what is decoded in the event loop, and may share a commit
_WORKER_HEADER, _PROTOCOL_HEADER = wire.WORKER_HEADER.encode(), wire.PROTOCOL_HEADER.encode()

Headers = dict[bytes, bytes]
_Answering = Callable[[Reply], Awaitable[None]]


class Gateway:
    """Middleware that serves the gateway's path, and passes all else on.

    Tokens, frequent requests and all others have threads of their own, so that neither a flood of
    wrong tokens nor large downloads hold up claims and reports.
    """

    def __init__(
        self,
        app: ASGIApp,
        service: WorkerService,
        sets: Mapping[type, SetService],
        tokens: WorkerTokens,
        root: str = "",
    ) -> None:
        self._paths = (wire.PATH, root + wire.PATH)  # a proxy may or may not strip its own path
        self.starts = tuple(f"POST {path} HTTP/1.1\r\n".encode() for path in self._paths)
        self._tasks: set[asyncio.Task[None]] = set()  # or they might be collected as they wait
        self._app, self._service, self._tokens = app, service, tokens
        self._token_thread = Threads(1, "gateway-tokens")
        self._other_threads = Threads(_OTHERS_AT_ONCE, "gateway")
        self._group_commit = GroupCommit(service, self._other_threads)
        connecting = Threads(1, "gateway-connections")
        self._set_commits = {kind: SetCommit(each, connecting) for kind, each in sets.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] not in self._paths:
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        return await _replying(
            send, partial(self._answer, headers, partial(_read, headers, receive))
        )

    def serve(
        self, headers: Headers, body: bytes, finish: Callable[[bytes], None], send: Send
    ) -> None:
        """Answer a small request that has been read: by `finish` from a set, or else by `send`."""

        async def read() -> bytes:
            return body

        def on_answer(answer: Any) -> None:
            if answer is None:
                assert batch
                self._in_a_task(send, partial(self._answer_the_ordinary_way, batch))
            else:
                finish(as_json([answer]))

        try:
            sender = self._tokens.recall(*_credentials(headers))
            _require_same_protocol(headers)
            batch = sender and _batch(sender, body)
        except OrchestratorError:
            batch = None  # it is refused below, for the reason that comes first
        if batch:
            self._try_in_a_set(batch, on_answer)
        else:
            self._in_a_task(send, partial(self._answer, headers, read))

    def _in_a_task(self, send: Send, answer: _Answering) -> None:
        self._tasks.add(task := asyncio.create_task(_replying(send, answer)))
        task.add_done_callback(self._tasks.discard)

    async def _answer(
        self, headers: Headers, read: Callable[[], Awaitable[bytes | bytearray]], reply: Reply
    ) -> None:
        sender = await self._sender(headers)
        for commit in self._set_commits.values():  # so they are ready before a worker's first task
            commit.ensure_connected()
        _require_same_protocol(headers)
        if len(body := await read()) > SMALL_BYTES:
            work = self._other_threads.run(lambda: self._answer_alone(_batch(sender, body)))
            return await reply.finish(await reply.keep_waiting_for(work))
        batch, in_a_set = _batch(sender, body), asyncio.get_running_loop().create_future()
        self._try_in_a_set(batch, partial(settle, in_a_set))
        if (answer := await in_a_set) is None:
            return await self._answer_the_ordinary_way(batch, reply)
        return await reply.finish(as_json([answer]))

    def _try_in_a_set(self, batch: Batch, on_answer: OnAnswer) -> None:
        sender, requests = batch
        if len(requests) == 1 and (commit := self._set_commits.get(type(requests[0]))):
            commit.start(sender, requests[0], on_answer)
        else:
            on_answer(None)

    async def _answer_the_ordinary_way(self, batch: Batch, reply: Reply) -> None:
        if batch.can_share_a_commit:
            await reply.finish(as_json(await self._group_commit.answer(batch)))
        else:
            work = self._other_threads.run(partial(self._answer_alone, batch))
            await reply.finish(await reply.keep_waiting_for(work))

    def _answer_alone(self, batch: Batch) -> bytes:
        answers = self._service.answer(batch)
        with COPYING:
            body = as_json(answers)
            answers.clear()
        return body

    async def _sender(self, headers: Headers) -> Sender:
        secret, worker_id = _credentials(headers)
        return self._tokens.recall(secret, worker_id) or await self._token_thread.run(
            lambda: self._tokens.check(secret, worker_id)
        )


async def _replying(send: Send, answer: _Answering) -> None:
    reply = Reply(send)
    try:
        await answer(reply)
    except ClientDisconnect:
        pass
    except Exception as error:
        await reply.refuse(error)


def _credentials(headers: Headers) -> tuple[str, str]:
    secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")[2]
    worker_id = unquote(headers.get(_WORKER_HEADER, b"").decode("latin-1"))
    if len(worker_id) > 2 * limits.ID_LENGTH:
        raise BadInput("The worker's id is too long.")
    return secret, worker_id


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


def _batch(sender: Sender, body: bytes | bytearray) -> Batch:
    requests = consume(wire.read_requests, body)
    if not sender.worker_id and requests != [Greet()]:
        raise BadInput(f"The header {wire.WORKER_HEADER} is missing.")
    return Batch(sender, requests)
