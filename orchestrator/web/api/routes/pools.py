"""Pools."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from orchestrator.services.cluster import pools
from orchestrator.web.auth.callers import Admin, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(tags=["capacity"])


class PoolView(TypedDict):
    name: str
    slots: int
    used: int
    waiting: int
    description: str | None


def _view(pool: pools.PoolUsage) -> PoolView:
    return {
        "name": pool.name,
        "slots": pool.slots,
        "used": pool.used,
        "waiting": pool.waiting,
        "description": pool.description,
    }


@router.get("/pools")
def list_pools(cluster: ClusterDep, caller: Viewer, paging: PagingDep) -> list[PoolView]:
    """-1 slots means no limit."""
    return [_view(pool) for pool in paging.of(pools.list_pools(cluster, caller))]


@router.get("/pools/{name:path}")
def show_pool(cluster: ClusterDep, caller: Viewer, name: str) -> PoolView:
    """`waiting` counts the tasks that are ready or queued."""
    return _view(pools.get_pool(cluster, caller, name))


class PoolSetting(Body):
    slots: int | None = None
    description: str | None = None


@router.patch("/pools", status_code=204)
def set_pools(cluster: ClusterDep, caller: Admin, body: dict[str, PoolSetting]) -> None:
    """Makes or changes each pool named: all, or none. What is left out or null stays as it is."""
    changes = {name: pools.PoolChange(new.slots, new.description) for name, new in body.items()}
    pools.set_many(cluster, caller, changes)


@router.delete("/pools/{name:path}", status_code=204)
def delete_pool(cluster: ClusterDep, caller: Admin, name: str) -> None:
    """Its tasks wait until it is made again. `default_pool` only loses its limit."""
    pools.delete(cluster, caller, name)
