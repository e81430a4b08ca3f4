"""Many workers in one process, which say to Redis and the gateway what real ones do.

Each has one slot and its own connections, beats by itself, and sends every request alone. None
starts a process.
"""

import asyncio
import base64
import secrets
import time
from contextlib import suppress
from itertools import count
from multiprocessing.synchronize import Event
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import msgspec
import uvloop

from orchestrator.broker.celery_app import CELERY_PREFIX
from orchestrator.broker.heartbeat import BEATS_KEY
from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.errors import Unreachable
from orchestrator.core.states import Ending
from orchestrator.process.channel import as_json
from orchestrator.protocol.cluster import heartbeats, wire
from orchestrator.protocol.cluster.attempts import ClaimAttempt, GetRun, ReportOutcome
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.notices import Outcome, Rendered, Usage
from workers.gateway.connections import Response
from workers.heartbeat import beat_interval

BEAT_SECONDS = beat_interval(DEFAULT_LEASE_SECONDS)
ENDING: dict[str, Any] = {
    "outcome": Outcome(Ending.SUCCESS, xcoms={"return_value": "1"}, length=1),
    "rendered": Rendered({"op_args": "[]", "op_kwargs": "{}"}),
    "log": {0: b"INFO - Done. Returned value was: 1\n" * 3},
    "usage": Usage(20_000_000, 0.003),
    "masked_xcoms": {"return_value": None},
    "secrets": [],
    "died": False,
    "release": True,
    "cut_short": False,
}


class Addresses(NamedTuple):
    port: int  # of the server, on this machine
    broker_url: str
    token: str
    id_suffix: str


class GatewayConnection(asyncio.Protocol):
    """One request at a time, which is repeated while the server is too busy."""

    def __init__(self, token: str, worker_id: str) -> None:
        self._head = (
            f"POST {wire.PATH} HTTP/1.1\r\nhost: server\r\nauthorization: Bearer {token}\r\n"
            f"content-type: application/json\r\n{wire.PROTOCOL_HEADER}: {wire.PROTOCOL}\r\n"
            f"{wire.WORKER_HEADER}: {quote(worker_id, safe=':')}\r\ncontent-length: "
        ).encode()
        self._turn = asyncio.Lock()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._response.parser.feed_data(data)
        if self._response.is_whole:
            self._response.parser = None
            self._whole.set_result(None)

    async def ask(self, request: Request[Any]) -> Any:
        body = as_json([request])
        async with self._turn:
            while True:
                self._response, self._whole = Response(), asyncio.Future()
                self._transport.write(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
                await self._whole
                try:
                    return wire.read_answers([request], self._response.body)[0]
                except Unreachable:
                    await asyncio.sleep(0.5)


class BrokerConnection:
    """Redis's protocol, as a client library would cost more CPU than the server does."""

    @classmethod
    async def open(cls, url: str) -> "BrokerConnection":
        self, parts = cls(), urlsplit(url)
        self._reader, self._writer = await asyncio.open_connection(parts.hostname, parts.port)
        if parts.password:
            await self.call("AUTH", unquote(parts.password))
        return self

    async def call(self, *words: str) -> Any:
        parts = "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
        self._writer.write(f"*{len(words)}\r\n{parts}".encode())
        return await self._read()

    async def _read(self) -> Any:
        line = await self._reader.readline()
        assert line[:1] != b"-", line
        if line[:1] == b"*":
            return [await self._read() for _ in range(int(line[1:]))]
        return (
            (await self._reader.readexactly(int(line[1:]) + 2))[:-2] if line[:1] == b"$" else line
        )


class Worker:
    def __init__(self, number: int, cluster: Addresses) -> None:
        worker_id = secrets.token_hex(8) + cluster.id_suffix
        self._cluster, self._gateway = cluster, GatewayConnection(cluster.token, worker_id)
        self._me = heartbeats.WorkerIdentity(
            worker_id, f"simulated{number}", "host", ("default",), 1, DEFAULT_LEASE_SECONDS
        )

    async def live(self, delay: float) -> None:
        await asyncio.sleep(delay)
        loop = asyncio.get_running_loop()
        await loop.create_connection(lambda: self._gateway, "127.0.0.1", self._cluster.port)
        await self._beat(0)
        await self._gateway.ask(heartbeats.AnnounceCapacity())
        await asyncio.gather(self._keep_beating(), self._work())

    async def _beat(self, number: int) -> None:
        status = heartbeats.WorkerStatus.CONSUMING
        await self._gateway.ask(heartbeats.Beat(self._me, status, number))

    async def _keep_beating(self) -> None:
        broker = await BrokerConnection.open(self._cluster.broker_url)
        for number in count(1):
            await asyncio.sleep(BEAT_SECONDS)
            await self._beat(number)
            await broker.call("HSET", BEATS_KEY, self._me.id, str(time.monotonic()))

    async def _work(self) -> None:
        broker, known_runs = await BrokerConnection.open(self._cluster.broker_url), set()
        while True:
            _, message = await broker.call("BRPOP", f"{CELERY_PREFIX}default", "0")
            envelope = msgspec.json.decode(message)
            offer = msgspec.json.decode(base64.b64decode(envelope["body"]))[0]
            who = secrets.token_hex(8), self._me.name, envelope["headers"]["id"]
            if claim := await self._gateway.ask(ClaimAttempt(*offer, *who)):
                if claim.run_pk not in known_runs:
                    known_runs.add(claim.run_pk)
                    await self._gateway.ask(GetRun(claim.run_pk))
                await self._gateway.ask(ReportOutcome(hold=claim.hold, **ENDING))


def run(size: int, cluster: Addresses, stop: Event) -> None:
    """Keep so many workers alive until told to stop. The first error of any ends them all."""

    async def live() -> None:
        lives = (Worker(n, cluster).live(2 * BEAT_SECONDS * n / size) for n in range(size))
        fleet = asyncio.gather(*lives)
        while not stop.is_set():
            if (await asyncio.wait([fleet], timeout=0.2))[0]:
                fleet.result()
        fleet.cancel()
        with suppress(asyncio.CancelledError):
            await fleet

    uvloop.run(live())
