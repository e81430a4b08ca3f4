"""Workers and pools."""

from collections.abc import Sequence

import sqlalchemy as sa
from fastapi import APIRouter
from typing_extensions import TypedDict

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.scheduling.admission import Limit
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.services.cluster import slot_usage
from orchestrator.store.cluster import pools, workers
from orchestrator.web.dependencies import Admin, Body, Cluster, Paging, Viewer

router = APIRouter(tags=["capacity"])


class WorkerView(TypedDict):
    name: str
    host: str
    status: str
    problem: str | None
    queues: Sequence[str]
    slots: int
    running: int
    started_at: str
    seen_at: str


@router.get("/workers")
def list_workers(
    cluster: Cluster, _: Viewer, page: Paging, queue: str | None = None
) -> list[WorkerView]:
    """`status` is consuming, unwell, disconnected or draining.

    One that has died is listed until its lease is over.
    """
    with cluster.database.connect() as db:
        roster = [worker for worker in workers.list_all(db) if queue in (None, *worker.queues)]
    return [
        {
            "name": worker.name,
            "host": worker.host,
            "status": worker.condition,
            "problem": worker.problem,
            "queues": worker.queues,
            "slots": worker.slots,
            "running": worker.busy,
            "started_at": iso(worker.started_at),
            "seen_at": iso(worker.seen_at),
        }
        for worker in page.of(roster)
    ]


@router.post("/workers/{name}/drain", status_code=204)
def drain(cluster: Cluster, caller: Admin, name: str) -> None:
    """The worker takes nothing new, finishes what it runs, and exits."""
    with cluster.change(caller, "drain", name) as db:
        if not (ids := workers.request_drain(db, name)):
            hint = did_you_mean(name, (worker.name for worker in workers.list_all(db)))
            raise NotFound(f"There is no worker {name!r}.{hint}")
    cluster.wakeups.notify(*ids)


class PoolView(TypedDict):
    name: str
    slots: int
    used: int
    waiting: int
    description: str | None


@router.get("/pools")
def list_pools(cluster: Cluster, _: Viewer, page: Paging) -> list[PoolView]:
    """-1 slots means no limit."""
    with cluster.database.connect() as db:
        return list(page.of(pool_views(db, slot_usage.measure(db, cluster.graphs))))


@router.get("/pools/{name:path}")
def show_pool(cluster: Cluster, _: Viewer, name: str) -> PoolView:
    """`waiting` counts the tasks that are ready or queued."""
    with cluster.database.connect() as db:
        known = {
            pool["name"]: pool for pool in pool_views(db, slot_usage.measure(db, cluster.graphs))
        }
    if name not in known:
        raise NotFound(f"There is no pool {name!r}.{did_you_mean(name, known)}")
    return known[name]


def pool_views(db: sa.Connection, now: slot_usage.SlotUsage) -> list[PoolView]:
    known = {DEFAULT_POOL: pools.Pool(DEFAULT_POOL, -1, None)}
    known |= {pool.name: pool for pool in pools.list_all(db)}
    return [
        {
            "name": pool.name,
            "slots": pool.slots,
            "used": now.used[Limit("pool", pool.name)],
            "waiting": now.waiting[Limit("pool", pool.name)],
            "description": pool.description,
        }
        for pool in known.values()
    ]


class PoolSetting(Body):
    slots: int | None = None
    description: str | None = None


@router.patch("/pools", status_code=204)
def set_pools(cluster: Cluster, caller: Admin, body: dict[str, PoolSetting]) -> None:
    """Makes or changes each pool named: all, or none. What is left out or null stays as it is."""
    sizes = ", ".join(str(setting.slots) for setting in body.values() if setting.slots is not None)
    with cluster.change(caller, "set pool", ", ".join(body)[:500], sizes[:500]) as db:
        for name, setting in sorted(body.items()):
            if setting.slots is None:
                pools.describe(db, name, setting.description)
            else:
                pools.put(db, pools.Pool(name, setting.slots, setting.description))


@router.delete("/pools/{name:path}", status_code=204)
def delete_pool(cluster: Cluster, caller: Admin, name: str) -> None:
    """Its tasks wait until it is made again. `default_pool` only loses its limit."""
    with cluster.change(caller, "delete pool", name) as db:
        if not pools.delete(db, name) and name != DEFAULT_POOL:
            raise NotFound(f"There is no pool {name!r}.{did_you_mean(name, pools.sizes(db))}")
