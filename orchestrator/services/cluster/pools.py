"""Listing, setting and deleting pools."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.admission import Limit
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.services.access import dag_access, ownership
from orchestrator.services.access.audit_trail import joined
from orchestrator.services.access.ownership import managing
from orchestrator.services.cluster import slot_usage
from orchestrator.services.context import Cluster
from orchestrator.store.cluster import pools


class PoolUsage(NamedTuple):
    """A pool, and how much of it is taken by the DAGs that the caller may read."""

    name: str
    slots: int  # -1 for no limit
    used: int
    waiting: int  # tasks that are ready or queued
    description: str | None
    team: str | None  # None for the whole cluster's


class PoolChange(NamedTuple):
    """What to set a pool to. None leaves that part as it is."""

    slots: int | None
    description: str | None


def list_pools(cluster: Cluster, caller: Principal) -> list[PoolUsage]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return with_usage(
            db, slot_usage.measure(db, cluster.graphs, dag_access.hidden_ids(db, caller))
        )


def get_pool(cluster: Cluster, caller: Principal, name: str, team: str | None = None) -> PoolUsage:
    """Read the pool that a team's tasks use: its own, or else the cluster's."""
    every = list_pools(cluster, caller)
    if team is None and not caller.has_role(Role.ADMIN):
        team = caller.default_team or caller.team
    known = {pool.name: pool for owner in (None, team) for pool in every if pool.team == owner}
    if name not in known:
        raise NotFound(f"There is no pool {name!r}.{did_you_mean(name, known)}")
    return known[name]


def with_usage(db: sa.Connection, usage: slot_usage.SlotUsage) -> list[PoolUsage]:
    """Every pool, the default one first. That has no row while it has no limit."""
    every = (pools.Pool(DEFAULT_POOL, -1, None), *pools.list_all(db))
    found = []
    for pool in {(pool.name, pool.team): pool for pool in every}.values():
        limit = Limit("pool", pool.name, team=pool.team)
        used, waiting = usage.used[limit], usage.waiting[limit]
        found.append(PoolUsage(pool.name, pool.slots, used, waiting, pool.description, pool.team))
    return found


def set_many(
    cluster: Cluster, caller: Principal, changes: Mapping[str, PoolChange], team: str | None = None
) -> None:
    """Make or change all of these pools, or none: an operator's team's, or the cluster's."""
    caller.require(Role.OPERATOR)
    sizes = joined(str(change.slots) for change in changes.values() if change.slots is not None)
    with managing(cluster, caller, team, "set pool", joined(changes), sizes) as (db, owner):
        for name, change in sorted(changes.items()):
            if change.slots is None:
                pools.describe(db, name, change.description, team=owner)
            else:
                pools.put(db, pools.Pool(name, change.slots, change.description, owner))


def delete(cluster: Cluster, caller: Principal, name: str, team: str | None = None) -> None:
    """Delete a pool. The tasks of a team's then use the cluster's of that name.

    With no such pool they wait until it is made again. The cluster's default only loses its limit.
    """
    with managing(cluster, caller, team, "delete pool", name) as (db, owner):
        if not pools.delete(db, name, team=owner) and (owner or name != DEFAULT_POOL):
            known = [(DEFAULT_POOL, None), *((p.name, p.team) for p in pools.list_all(db))]
            raise ownership.not_found(caller, "pool", name, owner, known)
