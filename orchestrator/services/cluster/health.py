"""Finding out which part of the cluster is unwell. Anyone may ask, so it gives no names."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

from orchestrator.broker import address
from orchestrator.protocol.cluster.heartbeats import WorkerStatus
from orchestrator.services.context import Cluster
from orchestrator.store.cluster import leadership, workers
from orchestrator.store.db.columns import current_time

OK = "ok"
_UNREACHABLE = "unreachable"
_DEADLINE_SECONDS = 3.0
_probes = ThreadPoolExecutor(8, thread_name_prefix="health")


def check(cluster: Cluster) -> dict[str, str]:
    """Describe the database, the coordinator, the workers and the broker, within a deadline."""
    stored: Future[Any] = _probes.submit(_from_database, cluster)
    broker: Future[Any] = _probes.submit(address.require, cluster.broker_url)
    wait((stored, broker), _DEADLINE_SECONDS)
    parts = {"database": _UNREACHABLE, "coordinator": "unknown", "workers": "unknown"}
    if _succeeded(stored):
        parts = stored.result()
    return parts | {"broker": OK if _succeeded(broker) else _UNREACHABLE}


def _succeeded(probe: Future[Any]) -> bool:
    """Whether a probe has ended well. One that has not even begun is cancelled."""
    return not probe.cancel() and probe.done() and probe.exception() is None


def _from_database(cluster: Cluster) -> dict[str, str]:
    with cluster.database.connect() as db:
        leader, roster = leadership.current(db), workers.list_all(db)
        now = current_time(db)
    serving = any(
        worker.status is WorkerStatus.CONSUMING
        and now - worker.seen_at < timedelta(seconds=worker.lease_seconds / 2)
        for worker in roster
    )
    unwell = sum(bool(worker.problems) for worker in roster)
    condition = f"{unwell} of {len(roster)} unwell" if unwell else OK
    return {
        "database": OK,
        "coordinator": OK if leader else "none leads",
        "workers": condition if serving else "none takes work",
    }
