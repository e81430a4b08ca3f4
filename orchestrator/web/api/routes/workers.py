"""Workers."""

from collections.abc import Sequence

from fastapi import APIRouter
from typing_extensions import TypedDict

from orchestrator.core.reporting.json_views import iso
from orchestrator.services.cluster import worker_admin
from orchestrator.web.auth.callers import Admin, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep

router = APIRouter(tags=["capacity"])


class WorkerView(TypedDict):
    id: str
    name: str
    host: str
    team: str | None
    version: str
    status: str
    problem: str | None
    queues: Sequence[str]
    slots: int
    running: int
    started_at: str
    seen_at: str


@router.get("/workers")
def list_workers(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, queue: str | None = None
) -> list[WorkerView]:
    """Lists the workers, with their queues and slots.

    `status` is consuming, unwell, disconnected, draining or dismissed.

    One that has died is listed until its lease is over. `team` is null for a shared worker.
    """
    return [
        {
            "id": worker.id,
            "name": worker.name,
            "host": worker.host,
            "team": worker.team,
            "version": worker.version,
            "status": worker.condition,
            "problem": worker.problem,
            "queues": worker.queues,
            "slots": worker.slots,
            "running": worker.busy,
            "started_at": iso(worker.started_at),
            "seen_at": iso(worker.seen_at),
        }
        for worker in paging.of(worker_admin.list_workers(cluster, caller, queue))
    ]


@router.post("/workers/{name}/drain", status_code=204)
def drain(cluster: ClusterDep, caller: Admin, name: str) -> None:
    """Drains a worker: it takes nothing new, finishes what it runs, and exits.

    `name` may be its id. Of several workers with one name, the newest drains.
    """
    worker_admin.drain(cluster, caller, name)
