"""Which part of the cluster is unwell. It needs no token, so it gives no names or addresses."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Response

from orchestrator.broker import address
from orchestrator.store.cluster import leadership, workers
from orchestrator.store.db.columns import current_time
from orchestrator.web.dependencies import AsciiJson, Cluster, Services

router = APIRouter(tags=["monitoring"])

_DEADLINE_SECONDS = 3.0
_OK, _UNREACHABLE = "ok", "unreachable"
_probes = ThreadPoolExecutor(8, thread_name_prefix="health")


@router.get("/health")
def health(cluster: Cluster) -> Response:
    """503 only without the database: otherwise this server can still answer, and say why."""
    stored: Future[Any] = _probes.submit(_from_database, cluster)
    broker: Future[Any] = _probes.submit(address.require, cluster.broker_url)
    wait((stored, broker), _DEADLINE_SECONDS)
    parts = {"database": _UNREACHABLE, "coordinator": "unknown", "workers": "unknown"}
    if _succeeded(stored):
        parts = stored.result()
    parts["broker"] = _OK if _succeeded(broker) else _UNREACHABLE
    status = _OK if set(parts.values()) == {_OK} else "unwell"
    return AsciiJson({"status": status, **parts}, 200 if parts["database"] == _OK else 503)


def _succeeded(probe: Future[Any]) -> bool:
    return not probe.cancel() and probe.done() and probe.exception() is None


def _from_database(cluster: Services) -> dict[str, str]:
    with cluster.database.connect() as db:
        leader, roster = leadership.current(db), workers.list_all(db)
        now = current_time(db)
    serving = any(
        worker.status is workers.Status.CONSUMING
        and now - worker.seen_at < timedelta(seconds=worker.lease_seconds / 2)
        for worker in roster
    )
    unwell = sum(bool(worker.ailments) for worker in roster)
    condition = f"{unwell} of {len(roster)} unwell" if unwell else _OK
    return {
        "database": _OK,
        "coordinator": _OK if leader else "none leads",
        "workers": condition if serving else "none takes work",
    }
