"""Telling the cluster that this worker lives, and learning what it should no longer run."""

import logging
import threading
import time
from collections.abc import Callable
from itertools import count

from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.errors import Unreachable
from orchestrator.core.scheduling.worker_health import BEATS_PER_LEASE, WorkerProblem
from orchestrator.protocol.cluster.heartbeats import (
    AbandonClaims,
    AnnounceCapacity,
    Beat,
    BeatAnswer,
    SignOff,
    WorkerIdentity,
    WorkerStatus,
)
from orchestrator.protocol.cluster.interface import ClusterApi, Request
from workers.execution.active_attempts import ActiveAttempts
from workers.lease import Lease

log = logging.getLogger(__name__)


def beat_interval(lease_seconds: float) -> float:
    return min(lease_seconds, DEFAULT_LEASE_SECONDS) / BEATS_PER_LEASE


class Heartbeat:
    """The thread that beats, renews the lease, and stops the attempts that are no longer wanted."""

    def __init__(
        self,
        cluster: ClusterApi,
        identity: WorkerIdentity,
        lease: Lease,
        attempts: ActiveAttempts,
        problems: Callable[[], tuple[WorkerProblem, ...]],
        *,
        on_drain: Callable[[], None],
        on_jobs: Callable[[], None],
    ) -> None:
        """`cluster` has a connection of its own, so that a beat never waits behind other calls."""
        self._cluster, self._lease, self._attempts = cluster, lease, attempts
        self._problems, self._on_drain, self._on_jobs = problems, on_drain, on_jobs
        self.identity = identity
        self.status = WorkerStatus.DISCONNECTED
        self._announced: object = None
        self._numbers = count(1)
        self._wakeup = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._beat()
        self._thread.start()

    def beat_now(self) -> None:
        self._wakeup.set()

    def sign_off(self, wait: float) -> None:
        """Leave the cluster, and wait up to so many seconds for it to know."""
        self._stopping = True
        self.beat_now()
        if self._thread.is_alive():
            self._thread.join(wait)

    def _run(self) -> None:
        failing = leaving = False
        while not leaving:
            self._wakeup.wait(beat_interval(self.identity.lease_seconds))
            self._wakeup.clear()
            leaving = self._stopping
            try:
                self._cluster.send([SignOff(self.identity.id)]) if leaving else self._beat()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("%s", error, exc_info=not isinstance(error, Unreachable))
                failing = True

    def _beat(self) -> None:
        identity, status, problems = condition = self.identity, self.status, self._problems()
        sent_at = time.monotonic()
        claimed_before = [each for each in self._attempts.snapshot().values() if each.is_claimed]
        answer: BeatAnswer
        (answer,) = self._cluster.send([Beat(identity, status, next(self._numbers), problems)])
        self._lease.renew(sent_at, by_database=True)
        if answer.has_free_jobs:
            self._on_jobs()
        for attempt in claimed_before:
            if not answer.claims.get(attempt.claim):
                attempt.stop("it was cleared, marked, cancelled or given up")
        news: list[Request[None]] = []
        # Most of these have simply ended since the beat, and for those it changes nothing.
        if forgotten := answer.claims.keys() - self._attempts.snapshot().keys():
            news.append(AbandonClaims(identity, frozenset(forgotten)))
        if condition != self._announced:
            news.append(AnnounceCapacity())
        if news:
            self._cluster.send(news)
            self._announced = condition
        if answer.should_drain:
            self._on_drain()
