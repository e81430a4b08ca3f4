"""Committing with one statement the claims, the reports or the beats that have gathered."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from orchestrator.core.errors import Unreachable
from orchestrator.services.workers.handlers import Sender
from orchestrator.services.workers.in_sets import Connection, Key, SetService
from orchestrator.web.threads import Threads

log = logging.getLogger(__name__)

_MOST_ENTRIES, _MOST_BYTES = 256, 512 * 1024
_RECONNECT_SECONDS = 1.0

OnAnswer = Callable[[Any], None]


class SetCommit:
    """The short way for one kind of request. It runs in the event loop, by callbacks alone.

    It refuses nothing and waits for no lock or outage: whatever goes wrong, its answer is None, and
    the request takes the ordinary way.
    """

    def __init__(self, service: SetService, for_connecting: Threads) -> None:
        self._service, self._for_connecting = service, for_connecting
        self._connection: Connection | None = None
        self._connect_at: float | None = 0.0  # None while it connects
        self._waiting: deque[tuple[Key, bytes, OnAnswer]] = deque()
        self._committing: dict[Key, OnAnswer] = {}
        self._is_busy = False  # with a statement, or with gathering for the next
        self._free_at = 0.0

    def start(self, sender: Sender, request: Any, on_answer: OnAnswer) -> None:
        """Have `on_answer` called after the commit, or at once."""
        if not self.ensure_connected() or not (entry := self._service.entry_of(sender, request)):
            return on_answer(None)
        self._waiting.append((*entry, on_answer))
        return None if self._is_busy else self._go_on()

    def ensure_connected(self) -> bool:
        """Whether it is connected. If not, it begins to connect."""
        if self._connection and self._connection.is_open:
            return True
        if self._connect_at is not None and time.monotonic() >= self._connect_at:
            self._connect_at = None
            self._for_connecting.start(self._service.connect, self._on_connect)
        return False

    def _on_connect(self, ending: Connection | Exception) -> None:
        self._connect_at = time.monotonic() + _RECONNECT_SECONDS
        if not isinstance(ending, Exception):
            self._connection = ending
        elif not isinstance(ending, Unreachable):
            log.error("Connecting to Postgres failed.", exc_info=ending)

    def _go_on(self) -> None:
        self._is_busy = bool(self._waiting)
        if self._is_busy:
            if (pause := self._free_at - time.monotonic()) > 0.001:  # the loop's timers' grain
                asyncio.get_running_loop().call_later(pause, self._commit)
            else:
                self._commit()

    def _commit(self) -> None:
        entries: dict[Key, bytes] = {}
        size = 0
        while self._waiting and len(entries) < _MOST_ENTRIES and size < _MOST_BYTES:
            key, entry, on_answer = self._waiting.popleft()
            if key in entries:  # a row has one entry, and one answer
                on_answer(None)
            else:
                entries[key], self._committing[key] = entry, on_answer
                size += len(entry)
        # Twice as long for a crowd, where it pays. Not at all if the next set has begun to queue.
        pause = 0 if self._waiting else self._service.gathering_seconds * min(len(entries), 2)
        self._free_at = time.monotonic() + pause
        assert self._connection
        self._service.commit(self._connection, entries, self._on_commit)

    def _on_commit(self, answers: dict[Key, Any]) -> None:
        committed, self._committing = self._committing, {}
        self._go_on()  # first, so that Postgres works while we write the answers
        for key, on_answer in committed.items():
            try:
                on_answer(answers.get(key))
            except Exception:  # or all after it would wait for ever
                log.exception("Answering a request of a set failed.")
