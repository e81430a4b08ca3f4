"""Answering an open page's poll without making the page, if it is known to be the same.

It is plain ASGI in front of the app, whose routing would cost more than all that is done here.
"""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.core.errors import Unreachable
from orchestrator.process import shelf_life
from orchestrator.services.cluster.monitoring import Stamp
from orchestrator.web.threads import Threads

log = logging.getLogger(__name__)

_BETWEEN_LOOKS_SECONDS = 0.2  # half of the pause between two polls of a page
_PATIENCE_SECONDS = 1.0  # with a look; the app then finds out what is wrong, and says it
_LONGEST_SHELF_LIFE = 300.0
_QUARTER_HOUR = 900  # at each, a new day may begin in some zone, and "today" become "yesterday"
_MOST_PAGES = 10_000
# Not all cookies: a load balancer may change its own with every answer.
_OUR_COOKIES = re.compile(rb"(?:orchestrator_session|zone|theme)[^;]*")
_NOT_TO_STORE = (b"cache-control", b"no-store")


class _Made(NamedTuple):
    """The page that a reader was last sent for an address. Its text is not kept."""

    etag: bytes
    stamp: Stamp  # from before it was made
    life: shelf_life.ShelfLife


class IdlePolls:
    """Middleware that answers 304 to whoever asks again for a page that cannot have changed.

    A poll waits for the next look at the database, which all that wait share. So its answer is as
    true as a new page would be, and that goes for the reader's rights and login too. Nothing is
    shared between readers.
    """

    def __init__(self, app: ASGIApp, read_stamp: Callable[[Stamp | None], Stamp | None]) -> None:
        self._app, self._read_stamp = app, read_stamp
        self._made: LRUCache[bytes, _Made] = LRUCache(_MOST_PAGES)
        self._thread = Threads(1, "idle-polls")
        self._stamp: Stamp | None = None
        self._waiting: list[tuple[_Made, asyncio.Future[bool]]] = []
        self._is_look_due = False
        self._looked_at = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"]) if scope.get("method") == "GET" else {}
        if (held := headers.get(b"if-none-match")) is None:
            return await self._app(scope, receive, send)
        self._ask_for_a_look()
        made = self._made.get(key := _key_of(scope))
        if made and made.etag == held and await self._is_unchanged(made):
            answer = [_NOT_TO_STORE, (b"etag", held)]
            await send({"type": "http.response.start", "status": 304, "headers": answer})
            return await send({"type": "http.response.body"})
        return await self._make(key, scope, receive, send)

    async def _make(self, key: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        async def note_and_send(message: Message) -> None:
            is_page = message.get("status") in (200, 304)
            if stamp and is_page and (etag := dict(message["headers"]).get(b"etag")):
                self._made[key] = _Made(etag, stamp, life)
            await send(message)

        stamp, left = self._stamp, _QUARTER_HOUR - time.time() % _QUARTER_HOUR
        with shelf_life.measure(min(left, _LONGEST_SHELF_LIFE)) as life:
            await self._app(scope, receive, note_and_send)

    async def _is_unchanged(self, made: _Made) -> bool:
        if made.stamp != self._stamp or made.life.is_over:
            return False
        self._waiting.append((made, verdict := asyncio.get_running_loop().create_future()))
        return await verdict and not made.life.is_over

    def _ask_for_a_look(self) -> None:
        if not self._is_look_due:
            self._is_look_due = True
            pause = self._looked_at + _BETWEEN_LOOKS_SECONDS - time.monotonic()
            asyncio.get_running_loop().call_later(max(0, pause), self._begin_look)

    def _begin_look(self) -> None:
        """Only the polls that have come by now may go by this look."""
        waiting, self._waiting = self._waiting, []
        self._is_look_due, self._looked_at = False, time.monotonic()

        def end(found: tuple[Stamp | None, list[bool]] | Exception) -> None:
            patience.cancel()
            if isinstance(found, Exception):
                if not isinstance(found, Unreachable):
                    log.error("Looking for changes failed.", exc_info=found)
                found = None, [False] * len(waiting)
            self._stamp = found[0]
            for (_, verdict), is_unchanged in zip(waiting, found[1], strict=True):
                if not verdict.done():
                    verdict.set_result(is_unchanged)

        slow = Unreachable("The look takes too long.")
        patience = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, end, slow)
        self._thread.start(partial(self._look, [made for made, _ in waiting]), end)

    def _look(self, pages: list[_Made]) -> tuple[Stamp | None, list[bool]]:
        stamp = self._read_stamp(self._stamp)
        return stamp, [
            made.stamp == stamp and all(holds() for holds in made.life.conditions) for made in pages
        ]


def _key_of(scope: Scope) -> bytes:
    """A digest of who asks, and for what. It keeps no secret in memory."""
    parts = [scope["raw_path"], scope["query_string"]]
    for name, value in scope["headers"]:
        if name == b"cookie":
            parts += _OUR_COOKIES.findall(value)
        elif name in (b"authorization", b"host", b"x-forwarded-prefix", b"x-shape"):
            parts += name, value
    return hashlib.sha256(b"\n".join(parts)).digest()
