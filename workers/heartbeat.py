"""Telling the cluster that this worker lives, and learning what it should no longer run."""

import logging
import threading
import time
from collections.abc import Callable
from itertools import count

from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.scheduling.worker_health import BEATS_PER_LEASE, WorkerProblem
from orchestrator.process.outages import retry_on_outage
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
from orchestrator.protocol.cluster.wire import TokenRefused
from workers.execution.active_attempts import ActiveAttempts
from workers.lease import Lease

log = logging.getLogger(__name__)

START_WAIT_SECONDS = 10.0  # for a server that is only just starting, too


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
        jobs: ActiveAttempts,
        problems: Callable[[], tuple[WorkerProblem, ...]],
        *,
        on_answer: Callable[[BeatAnswer], None],
        on_dismissal: Callable[[OrchestratorError], None],
    ) -> None:
        self._cluster, self._lease, self._attempts, self._jobs = cluster, lease, attempts, jobs
        self._problems, self._on_answer, self._on_dismissal = problems, on_answer, on_dismissal
        self.identity = identity
        self.status = WorkerStatus.DISCONNECTED
        self._announced: object = None
        self._numbers = count(1)
        self._wakeup = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def start(self) -> None:
        retry_on_outage(self._beat, START_WAIT_SECONDS)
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
                self._cluster.send([SignOff()]) if leaving else self._beat()
                failing = False
            except TokenRefused as refusal:
                self._on_dismissal(refusal)
            except Exception as error:
                if not failing:
                    log.warning("%s", error, exc_info=not isinstance(error, OrchestratorError))
                failing = True

    def _beat(self) -> None:
        identity, status, problems = condition = self.identity, self.status, self._problems()
        sent_at = time.monotonic()
        claimed_before = [each for each in self._attempts.snapshot().values() if each.is_claimed]
        answer: BeatAnswer
        beat = Beat(identity, status, next(self._numbers), problems, loads_previews=True)
        (answer,) = self._cluster.send([beat])
        self._lease.renew(sent_at, by_cluster=True)
        self._on_answer(answer)
        for attempt in claimed_before:
            if not answer.claims.get(attempt.claim):
                attempt.stop("it was cleared, marked, cancelled or given up")
        news: list[Request[None]] = []
        # Most of these have simply ended since the beat, and for those it changes nothing.
        running = {*self._attempts.snapshot(), *self._jobs.snapshot()}
        if forgotten := {*answer.claims, *answer.job_claims} - running:
            news.append(AbandonClaims(frozenset(forgotten)))
        if condition != self._announced:
            news.append(AnnounceCapacity())
        if news:
            self._cluster.send(news)
            self._announced = condition
