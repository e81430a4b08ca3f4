"""Prometheus metrics, read from the database, so that any server gives the whole cluster's."""

import threading
from collections import Counter
from typing import get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response

from orchestrator.core.permissions import Principal
from orchestrator.core.spec.dag import DEFAULT_QUEUE
from orchestrator.protocol.cluster.background_jobs import JobKind
from orchestrator.services.cluster import dag_figures, monitoring
from orchestrator.services.context import Cluster
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.monitoring.attempt_counts import AttemptCounts
from orchestrator.web.monitoring.dag_metrics import DagMetrics

router = APIRouter(tags=["monitoring"])


@router.get("/metrics", response_class=Response)
def metrics(request: Request, caller: Viewer) -> Response:
    """Returns the metrics in Prometheus's text format, of the DAGs that the caller may read."""
    return Response(
        request.app.state.metrics.scrape(caller), media_type=prometheus.CONTENT_TYPE_LATEST
    )


class Metrics:
    """One server's registry. Its own counters cover the attempts that ended since it started."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._registry = prometheus.CollectorRegistry()
        self._depth = self._gauge("queue_depth", "Tasks that are ready or queued.", "queue")
        self._slots = self._gauge("slots", "Slots of the workers of a queue.", "queue", "state")
        self._leader = self._gauge("leader", "1 while a coordinator leads.")
        self._unwell = self._gauge("unwell_workers", "Workers that cannot start some work.")
        self._open_runs = self._gauge("open_runs", "Runs that are queued or running.")
        self._lag = self._gauge("schedule_lag_seconds", "How overdue the latest schedule is.")
        self._jobs = self._gauge("background_jobs", "Loads, callbacks and such.", "kind", "state")
        self._job_wait = self._gauge(
            "background_job_wait_seconds", "How long the oldest job has waited to start.", "kind"
        )
        self._attempts = AttemptCounts()
        self._counted_until = monitoring.database_time(cluster)

    def _gauge(self, name: str, meaning: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(f"orchestrator_{name}", meaning, labels, registry=self._registry)

    def scrape(self, caller: Principal) -> bytes:
        of_dags = DagMetrics(dag_figures.list_figures(self._cluster.database, caller))
        return self._of_cluster(caller) + prometheus.generate_latest(of_dags)

    def _of_cluster(self, caller: Principal) -> bytes:
        with self._lock:
            sample = monitoring.take_sample(self._cluster, caller, self._counted_until)
            self._set_queues(sample)
            self._set_jobs(sample)
            self._unwell.set(sum(worker.problem is not None for worker in sample.workers))
            self._leader.set(sample.has_leader)
            self._open_runs.set(sample.open_runs)
            self._lag.set(sample.schedule_lag_seconds)
            self._attempts.add(sample.ended)
            self._counted_until = sample.ended_until
            parts = self._registry, self._attempts.seen_by(caller)
            return b"".join(map(prometheus.generate_latest, parts))

    def _set_jobs(self, sample: monitoring.Sample) -> None:
        for kind in get_args(JobKind):
            waiting, running, seconds = sample.background_jobs.get(kind, (0, 0, 0))
            self._jobs.labels(kind, "waiting").set(waiting)
            self._jobs.labels(kind, "running").set(running)
            self._job_wait.labels(kind).set(seconds)

    def _set_queues(self, sample: monitoring.Sample) -> None:
        busy: Counter[str] = Counter()
        free: Counter[str] = Counter()
        for worker in sample.workers:
            busy.update(dict.fromkeys(worker.served, worker.busy))
            free.update(dict.fromkeys(worker.served, max(0, worker.capacity.slots - worker.busy)))
        self._depth.clear()
        self._slots.clear()
        for queue in {DEFAULT_QUEUE, *busy, *sample.waiting}:
            self._depth.labels(queue).set(sample.waiting.get(queue, 0))
            self._slots.labels(queue, "busy").set(busy[queue])
            self._slots.labels(queue, "free").set(free[queue])
