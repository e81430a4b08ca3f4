"""Listing, setting and deleting pools."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.admission import Limit
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.services.access.audit_trail import audited, joined
from orchestrator.services.cluster import slot_usage
from orchestrator.services.context import Cluster
from orchestrator.store.cluster import pools


class PoolUsage(NamedTuple):
    """A pool, and how much of it is taken."""

    name: str
    slots: int  # -1 for no limit
    used: int
    waiting: int  # tasks that are ready or queued
    description: str | None


class PoolChange(NamedTuple):
    """What to set a pool to. None leaves that part as it is."""

    slots: int | None
    description: str | None


def list_pools(cluster: Cluster, caller: Principal) -> list[PoolUsage]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return with_usage(db, slot_usage.measure(db, cluster.graphs))


def get_pool(cluster: Cluster, caller: Principal, name: str) -> PoolUsage:
    known = {pool.name: pool for pool in list_pools(cluster, caller)}
    if name not in known:
        raise NotFound(f"There is no pool {name!r}.{did_you_mean(name, known)}")
    return known[name]


def with_usage(db: sa.Connection, usage: slot_usage.SlotUsage) -> list[PoolUsage]:
    """Every pool, the default one first. That has no row while it has no limit."""
    known = {DEFAULT_POOL: pools.Pool(DEFAULT_POOL, -1, None)}
    known |= {pool.name: pool for pool in pools.list_all(db)}
    limits = {Limit("pool", name): pool for name, pool in known.items()}
    return [
        PoolUsage(pool.name, pool.slots, usage.used[limit], usage.waiting[limit], pool.description)
        for limit, pool in limits.items()
    ]


def set_many(cluster: Cluster, caller: Principal, changes: Mapping[str, PoolChange]) -> None:
    """Make or change all of these pools, or none."""
    caller.require(Role.ADMIN)
    sizes = joined(str(change.slots) for change in changes.values() if change.slots is not None)
    with audited(cluster.database, caller, "set pool", joined(changes), sizes) as db:
        for name, change in sorted(changes.items()):
            if change.slots is None:
                pools.describe(db, name, change.description)
            else:
                pools.put(db, pools.Pool(name, change.slots, change.description))


def delete(cluster: Cluster, caller: Principal, name: str) -> None:
    """Delete a pool, whose tasks then wait until it is made again. The default loses its limit."""
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "delete pool", name) as db:
        if not pools.delete(db, name) and name != DEFAULT_POOL:
            raise NotFound(f"There is no pool {name!r}.{did_you_mean(name, pools.sizes(db))}")
