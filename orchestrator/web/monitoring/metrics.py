"""Prometheus metrics, read from the database, so that any server gives the whole cluster's."""

import threading
from collections import Counter
from datetime import datetime, timedelta

import prometheus_client as prometheus
import sqlalchemy as sa
from fastapi import APIRouter, Request, Response

from orchestrator.core.scheduling.admission import Limit
from orchestrator.core.spec.dag import DEFAULT_QUEUE
from orchestrator.services.cluster import slot_usage
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import leadership, workers
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import attempts, runs
from orchestrator.web.dependencies import Services, Viewer

router = APIRouter(tags=["monitoring"])

# An attempt's end is stamped a moment before it commits, so the newest are left for next time.
_SETTLE = timedelta(seconds=2)
_HAND_OFF_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)


@router.get("/metrics", response_class=Response)
def metrics(request: Request, _: Viewer) -> Response:
    """In Prometheus's text format."""
    return Response(request.app.state.metrics.scrape(), media_type=prometheus.CONTENT_TYPE_LATEST)


class Metrics:
    def __init__(self, cluster: Services) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._registry = prometheus.CollectorRegistry()
        self._depth = self._gauge("queue_depth", "Tasks that are ready or queued.", "queue")
        self._slots = self._gauge("slots", "Slots of the workers of a queue.", "queue", "state")
        self._leader = self._gauge("leader", "1 while a coordinator leads.")
        self._unwell = self._gauge("unwell_workers", "Workers that cannot start some work.")
        self._open_runs = self._gauge("open_runs", "Runs that are queued or running.")
        self._lag = self._gauge("schedule_lag_seconds", "How overdue the latest schedule is.")
        self._outcomes = prometheus.Counter(
            "orchestrator_attempts", "Attempts that ended.", ["outcome"], registry=self._registry
        )
        for outcome in ("success", "failed", "skipped"):
            self._outcomes.labels(outcome)
        self._hand_off = prometheus.Histogram(
            "orchestrator_hand_off_seconds",
            "From queued to running.",
            buckets=_HAND_OFF_BUCKETS,
            registry=self._registry,
        )
        with cluster.database.connect() as db:
            self._counted_until: datetime = current_time(db)

    def _gauge(self, name: str, meaning: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(f"orchestrator_{name}", meaning, labels, registry=self._registry)

    def scrape(self) -> bytes:
        with self._lock, self._cluster.database.connect() as db:
            now = current_time(db)
            self._read_queues(db)
            self._read_attempts(db, max(self._counted_until, now - _SETTLE))
            self._leader.set(leadership.current(db) is not None)
            self._open_runs.set(runs.count_open(db))
            self._lag.set(
                max(((now - at).total_seconds() for _, at in dags.due(db, now)), default=0)
            )
            return prometheus.generate_latest(self._registry)

    def _read_queues(self, db: sa.Connection) -> None:
        waiting = slot_usage.measure(db, self._cluster.graphs).waiting
        busy: Counter[str] = Counter()
        free: Counter[str] = Counter()
        roster = workers.list_all(db)
        self._unwell.set(sum(bool(worker.ailments) for worker in roster))
        for worker in roster:
            busy.update(dict.fromkeys(worker.queues, worker.busy))
            free.update(dict.fromkeys(worker.queues, max(0, worker.capacity.slots - worker.busy)))
        self._depth.clear()
        self._slots.clear()
        for queue in {DEFAULT_QUEUE, *busy, *(w.name for w in waiting if w.kind == "queue")}:
            self._depth.labels(queue).set(waiting[Limit("queue", queue)])
            self._slots.labels(queue, "busy").set(busy[queue])
            self._slots.labels(queue, "free").set(free[queue])

    def _read_attempts(self, db: sa.Connection, until: datetime) -> None:
        for outcome, queued_at, started_at in attempts.ended_between(
            db, self._counted_until, until
        ):
            self._outcomes.labels(outcome).inc()
            self._hand_off.observe(max(0, (started_at - queued_at).total_seconds()))
        self._counted_until = until
