"""The attempts that a worker has in hand, kept so that other threads can stop or wait for them."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.process import sandbox_protocol
from workers.sandbox.processes import UserProcess


class ActiveAttempt:
    """One attempt or job, from before its claim until its end: the means to stop its process."""

    def __init__(self, message_id: str | None) -> None:
        self.claim = secrets.token_hex(8)
        self.message_id = message_id
        self.is_claimed = False
        self.stop_reason: str | None = None
        self._process: UserProcess | None = None

    def attach(self, process: UserProcess) -> None:
        """Note its process, and kill that at once if it has been stopped already."""
        self._process = process
        if self.stop_reason:
            self.kill()

    def kill(self) -> None:
        if self._process:
            self._process.order(sandbox_protocol.KILL)

    def stop(self, reason: str) -> None:
        """Send SIGTERM, and SIGKILL after a grace period. The first reason is kept."""
        if self.stop_reason is None:
            self.stop_reason = reason
            if self._process:
                self._process.order(sandbox_protocol.TERMINATE)


class ActiveAttempts:
    """A set of active attempts, which can be closed to new ones."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._by_claim: dict[str, ActiveAttempt] = {}
        self._open = True

    @contextmanager
    def new(self, message_id: str | None = None) -> Iterator[ActiveAttempt | None]:
        """List a new attempt for as long as the block lasts. Yields None once it is closed."""
        with self._changed:
            attempt = ActiveAttempt(message_id) if self._open else None
            if attempt:
                self._by_claim[attempt.claim] = attempt
        try:
            yield attempt
        finally:
            if attempt:
                with self._changed:
                    del self._by_claim[attempt.claim]
                    self._changed.notify_all()

    def snapshot(self) -> dict[str, ActiveAttempt]:
        with self._changed:
            return dict(self._by_claim)

    def close(self) -> None:
        self._open = False

    def wait_until_empty(self, seconds: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._by_claim, seconds)
