"""Writing the response to a worker, and showing it meanwhile that a slow answer is on its way."""

import asyncio
import logging

from starlette.types import Send

from orchestrator.core.errors import OrchestratorError
from orchestrator.process.channel import as_json
from orchestrator.process.large_messages import LARGE_BYTES
from orchestrator.protocol.cluster import wire

log = logging.getLogger(__name__)

_SIGN_OF_LIFE_SECONDS = wire.FIRST_TIMEOUT_SECONDS / 4
_JSON = (b"content-type", b"application/json")


class Reply:
    """The response to one batch."""

    def __init__(self, send: Send) -> None:
        self._send, self._has_begun = send, False

    async def keep_waiting_for(self, work: asyncio.Future[bytes]) -> bytes:
        """Send spaces, which JSON ignores, until the work is done.

        A bundle may take minutes to come from Postgres, and the worker must not give up on it.
        """
        while not (await asyncio.wait([work], timeout=_SIGN_OF_LIFE_SECONDS))[0]:
            await self._begin(200, (b"x-accel-buffering", b"no"))  # or nginx would hold them back
            await self._send({"type": "http.response.body", "body": b" ", "more_body": True})
        return work.result()

    async def finish(self, body: bytes, status: int = 200) -> None:
        await self._begin(status, (b"content-length", b"%d" % len(body)))
        for at in range(0, len(body), LARGE_BYTES):  # or it might be copied whole on its way
            piece, has_more = body[at : at + LARGE_BYTES], at + LARGE_BYTES < len(body)
            await self._send({"type": "http.response.body", "body": piece, "more_body": has_more})

    async def refuse(self, error: Exception) -> None:
        if not isinstance(error, OrchestratorError):
            log.error("Answering a worker failed.", exc_info=error)
            error = OrchestratorError("The server failed to answer. Its log says why.")
        failure = wire.Failure.of(error)
        await self.finish(as_json(failure), wire.STATUS_OF[failure.kind])

    async def _begin(self, status: int, header: tuple[bytes, bytes]) -> None:
        if not self._has_begun:
            self._has_begun = True
            headers = [_JSON, header]
            await self._send({"type": "http.response.start", "status": status, "headers": headers})
