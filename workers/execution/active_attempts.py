"""The attempts that a worker has in hand, so that other threads can stop them."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.process import control_bytes
from workers.sandbox.processes import Child


class Holding:
    def __init__(self, message_id: str | None) -> None:
        self.claim = secrets.token_hex(8)
        self.message_id = message_id
        self.claimed = False
        self.stop_reason: str | None = None
        self._child: Child | None = None

    def attach(self, child: Child) -> None:
        self._child = child
        if self.stop_reason:
            self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.order(control_bytes.KILL)

    def stop(self, reason: str) -> None:
        if self.stop_reason is None:
            self.stop_reason = reason
            if self._child:
                self._child.order(control_bytes.TERMINATE)


class Holdings:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._held: dict[str, Holding] = {}
        self._open = True

    @contextmanager
    def new(self, message_id: str | None = None) -> Iterator[Holding | None]:
        """None once it is closed. It is listed before its claim is made, and until it is ended."""
        with self._changed:
            holding = Holding(message_id) if self._open else None
            if holding:
                self._held[holding.claim] = holding
        try:
            yield holding
        finally:
            if holding:
                with self._changed:
                    del self._held[holding.claim]
                    self._changed.notify_all()

    def snapshot(self) -> dict[str, Holding]:
        with self._changed:
            return dict(self._held)

    def close(self) -> None:
        self._open = False

    def wait_until_empty(self, seconds: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._held, seconds)
