"""Pools."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from orchestrator.services.cluster import pools
from orchestrator.web.api.common_params import Overwrite, Owner, Words
from orchestrator.web.auth.callers import Operator, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(tags=["capacity"])


class PoolView(TypedDict):
    name: str
    slots: int
    used: int
    waiting: int
    description: str | None
    team: str | None


def _view(pool: pools.PoolUsage) -> PoolView:
    return {
        "name": pool.name,
        "slots": pool.slots,
        "used": pool.used,
        "waiting": pool.waiting,
        "description": pool.description,
        "team": pool.team,
    }


@router.get("/pools")
def list_pools(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, words: Words = ""
) -> list[PoolView]:
    """Lists the pools, and how much of each is in use.

    The cluster's, whose `team` is null, and every team's. -1 slots means no limit.
    """
    return [_view(pool) for pool in paging.of(pools.list_pools(cluster, caller, words))]


@router.get("/pools/{name:path}")
def show_pool(cluster: ClusterDep, caller: Viewer, name: str, team: Owner = None) -> PoolView:
    """Returns a pool and its use.

    The team's own, or else the cluster's. `waiting` counts tasks that are ready or queued.
    """
    return _view(pools.get_pool(cluster, caller, name, team))


class PoolSetting(Body):
    slots: int | None = None
    description: str | None = None


@router.patch("/pools", status_code=204)
def set_pools(
    cluster: ClusterDep,
    caller: Operator,
    body: dict[str, PoolSetting],
    team: Owner = None,
    overwrite: Overwrite = True,
) -> None:
    """Makes or changes each pool named: all, or none. What is left out or null stays as it is."""
    changes = {name: pools.PoolChange(new.slots, new.description) for name, new in body.items()}
    pools.set_many(cluster, caller, changes, team, overwrite=overwrite)


@router.delete("/pools/{name:path}", status_code=204)
def delete_pool(cluster: ClusterDep, caller: Operator, name: str, team: Owner = None) -> None:
    """Deletes a pool.

    A team's tasks then use the cluster's of that name, or wait until there is one.

    The cluster's `default_pool` only loses its limit.
    """
    pools.delete(cluster, caller, name, team)
