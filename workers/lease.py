"""A worker's right to run user code, which it has only while its heartbeats get through."""

import threading
import time
from collections.abc import Callable

from orchestrator.core.scheduling.worker_health import LEASES_WITHOUT_DATABASE, SELF_FENCE


class Lease:
    """Tracks until when user code may run, and tells the guard. Each lapse begins a new term."""

    def __init__(
        self,
        seconds: float,
        allow_until: Callable[[float], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._window = seconds * SELF_FENCE
        self._longest_without_cluster = seconds * LEASES_WITHOUT_DATABASE
        self._allow_until, self._clock = allow_until, clock
        self._changed = threading.Condition()
        self._deadline = 0.0
        self._term = 0
        self._ended = False
        self._cluster_heard_at = 0.0

    def renew(self, sent_at: float, *, by_cluster: bool) -> None:
        """Extend it for a heartbeat that got through, counted from when that was sent."""
        deadline = sent_at + self._window
        with self._changed:
            now = self._clock()
            if self._ended:
                return
            if now >= self._deadline:
                # We may have been given up, and only a beat to the gateway signs us on again.
                if not by_cluster or now >= deadline:
                    return
                self._term += 1
            if by_cluster:
                self._cluster_heard_at = sent_at
            self._deadline = max(self._deadline, deadline)
            self._allow_until(self._deadline)
            self._changed.notify_all()

    def is_worth_keeping(self) -> bool:
        """Whether to go on beating through Redis.

        A worker that has lost the gateway for good must fall silent, to be given up.
        """
        return self._clock() - self._cluster_heard_at < self._longest_without_cluster

    def end(self) -> None:
        with self._changed:
            self._ended, self._deadline = True, 0.0

    def term(self, wait: float = 0) -> int | None:
        """Return the number of the current term, or None if the lease has lapsed.

        What was claimed in one term must not start in another.
        """
        with self._changed:
            valid = self._changed.wait_for(lambda: self._clock() < self._deadline, wait)
            return self._term if valid else None
