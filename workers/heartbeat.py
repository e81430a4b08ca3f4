"""Telling the database that a worker lives, and learning what it should no longer run."""

import logging
import threading
import time
from collections.abc import Callable
from itertools import count

from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.errors import Unreachable
from orchestrator.core.scheduling.worker_health import BEATS_PER_LEASE, WorkerProblem
from orchestrator.core.states import Ending
from orchestrator.protocol.notices import Outcome
from orchestrator.store import events
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.db.database import Database
from orchestrator.store.runs import attempts
from workers.execution.active_attempts import Holdings
from workers.lease import Lease

log = logging.getLogger(__name__)


def beat_interval(lease_seconds: float) -> float:
    return min(lease_seconds, DEFAULT_LEASE_SECONDS) / BEATS_PER_LEASE


class Heartbeat:
    def __init__(
        self,
        database: Database,
        me: workers.Identity,
        lease: Lease,
        holdings: Holdings,
        ailments: Callable[[], tuple[WorkerProblem, ...]],
        *,
        on_drain: Callable[[], None],
        on_jobs: Callable[[], None],
    ) -> None:
        """`database` has a connection of its own, so that a beat never waits for the pool."""
        self._database, self.me, self._lease, self._holdings = database, me, lease, holdings
        self._ailments, self._on_drain, self._on_jobs = ailments, on_drain, on_jobs
        self.status = workers.Status.DISCONNECTED
        self._announced: object = None
        self._beats = count(1)
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._beat()
        self._thread.start()

    def hurry(self) -> None:
        self._wake.set()

    def sign_off(self, wait: float) -> None:
        self._stopping = True
        self.hurry()
        if self._thread.is_alive():
            self._thread.join(wait)

    def _run(self) -> None:
        failing = leaving = False
        while not leaving:
            self._wake.wait(beat_interval(self.me.lease_seconds))
            self._wake.clear()
            leaving = self._stopping
            try:
                self._leave() if leaving else self._beat()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("%s", error, exc_info=not isinstance(error, Unreachable))
                failing = True

    def _leave(self) -> None:
        with self._database.transaction(notify=True) as db:
            workers.remove(db, self.me.id)
            events.add(db, events.Kind.CAPACITY)

    def _beat(self) -> None:
        me, status, ailments = condition = self.me, self.status, self._ailments()
        sent_at = time.monotonic()
        claimed_before = [h for h in self._holdings.snapshot().values() if h.claimed]
        with self._database.connect() as db:
            asked_to_drain = workers.beat(db, me, status, next(self._beats), ailments)
            self._lease.renew(sent_at, by_database=True)
            stored = attempts.held_by(db, self.me.id)
            if jobs.any_free(db):
                self._on_jobs()
        for holding in claimed_before:
            _, wanted = stored.get(holding.claim, (None, False))
            if not wanted:
                holding.stop("it was cleared, marked, cancelled or given up")
        forgotten = stored.keys() - self._holdings.snapshot().keys()
        if forgotten or condition != self._announced:
            with self._database.transaction(notify=True) as db:
                lost = Outcome(Ending.FAILED, f"worker lost: {self.me.name} could not report on it")
                for key in forgotten:  # most have simply ended since, and this changes nothing
                    attempts.end(db, stored[key][0], lost, died=True)
                if condition != self._announced:
                    events.add(db, events.Kind.CAPACITY)
            self._announced = condition
        if asked_to_drain:
            self._on_drain()
