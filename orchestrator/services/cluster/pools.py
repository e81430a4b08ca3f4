"""Listing, setting and deleting pools."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Conflict, NotFound, did_you_mean
from orchestrator.core.listing import has_words
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.slot_limits import Limit
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.core.states import TaskState
from orchestrator.services.access import dag_access, ownership
from orchestrator.services.access.audit_trail import what_changed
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


class PoolSlots(NamedTuple):
    """A pool, and its slots by the state of the tasks, of the DAGs that the caller may read."""

    name: str
    slots: int
    description: str | None
    team: str | None
    by_state: Counter[TaskState]
    age: int  # its place in the order in which the pools were made


AnyPool = TypeVar("AnyPool", PoolUsage, PoolSlots)


class PoolChange(NamedTuple):
    """What to set a pool to. None leaves that part as it is."""

    slots: int | None
    description: str | None


def list_pools(cluster: Cluster, caller: Principal, words: str = "") -> list[PoolUsage]:
    """List the pools that have each of the `words` in their name, description or team."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        usage = slot_usage.measure(db, cluster.graphs, dag_access.hidden_ids(db, caller))
        return [p for p in with_usage(db, usage) if has_words(words, p.name, p.description, p.team)]


def get_pool(cluster: Cluster, caller: Principal, name: str, team: str | None = None) -> PoolUsage:
    """Read the pool that a team's tasks use: its own, or else the cluster's."""
    return _named(name, _used_by(caller, team, list_pools(cluster, caller)))


def list_with_slots(cluster: Cluster, caller: Principal, team: str | None) -> list[PoolSlots]:
    """List the pools that a team's tasks use: its own, and the others of the cluster."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        slots = slot_usage.pool_slots_by_state(db, cluster.graphs, hidden)
        every = [
            PoolSlots(p.name, p.slots, p.description, p.team, slots[p.name, p.team], age)
            for age, p in enumerate(_with_default(pools.oldest_first(db)))
        ]
    return _used_by(caller, team, every)


def get_with_slots(cluster: Cluster, caller: Principal, name: str, team: str | None) -> PoolSlots:
    return _named(name, list_with_slots(cluster, caller, team))


def _used_by(asker: Principal, team: str | None, every: list[AnyPool]) -> list[AnyPool]:
    if team is None and not asker.has_role(Role.ADMIN):
        team = asker.default_team or asker.team
    return list({p.name: p for owner in (None, team) for p in every if p.team == owner}.values())


def _named(name: str, among: list[AnyPool]) -> AnyPool:
    known = {pool.name: pool for pool in among}
    if name not in known:
        raise NotFound(f"There is no pool {name!r}.{did_you_mean(name, known)}")
    return known[name]


def _with_default(stored: list[pools.Pool]) -> Iterable[pools.Pool]:
    """The default pool comes first. It has no row while it has no limit."""
    every = (pools.Pool(DEFAULT_POOL, -1, None), *stored)
    return {(pool.name, pool.team): pool for pool in every}.values()


def _known(db: sa.Connection) -> list[tuple[str, str | None]]:
    return [(pool.name, pool.team) for pool in _with_default(pools.list_all(db))]


_KIND = ownership.Kind("pool", _known)


def with_usage(db: sa.Connection, usage: slot_usage.SlotUsage) -> list[PoolUsage]:
    """Every pool, the default one first."""
    found = []
    for pool in _with_default(pools.list_all(db)):
        limit = Limit("pool", pool.name, team=pool.team)
        used, waiting = usage.used[limit], usage.waiting[limit]
        found.append(PoolUsage(pool.name, pool.slots, used, waiting, pool.description, pool.team))
    return found


class MissingPool(NamedTuple):
    """A pool that does not exist, and how many tasks wait for it."""

    name: str
    waiting: int


def list_missing(cluster: Cluster, caller: Principal) -> list[MissingPool]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return missing_in(slot_usage.measure(db, cluster.graphs, dag_access.hidden_ids(db, caller)))


def missing_in(usage: slot_usage.SlotUsage) -> list[MissingPool]:
    wanted = (limit for limit in usage.waiting if limit.kind == "pool" and limit not in usage.sizes)
    return sorted(MissingPool(p.name, usage.waiting[p]) for p in wanted if p.name != DEFAULT_POOL)


def set_many(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, PoolChange],
    team: str | None = None,
    *,
    overwrite: bool = True,
) -> None:
    """Make or change all of these pools, or none: an operator's team's, or the cluster's."""
    write(cluster, caller, changes, team, Expect.EITHER if overwrite else Expect.NEW)


def write(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, PoolChange],
    team: str | None,
    expect: Expect,
) -> list[str]:
    """As `set_many`, and return the names of those that it has set."""
    caller.require(Role.OPERATOR)
    with ownership.changing(cluster, caller, team, "set", _KIND, changes, expect) as change:
        old = {
            p.name: p for p in _with_default(pools.list_all(change.db)) if p.team == change.owner
        }
        for name, given in sorted(change.names.items()):
            _put(change.db, name, changes[given], change.owner)
            change.details[name] = _describe(old.get(name), changes[given])
    return list(change.names)


def _describe(old: pools.Pool | None, new: PoolChange) -> str:
    if old is None:
        return f"added, slots {new.slots}"
    differences = [f"slots {old.slots} → {new.slots}"] * (new.slots not in (None, old.slots))
    if new.description not in (None, old.description or ""):
        differences.append("description changed")
    return what_changed(differences, is_new=False)


def _put(db: sa.Connection, name: str, change: PoolChange, owner: str | None) -> None:
    if change.slots is None:
        pools.describe(db, name, change.description, team=owner)
    else:
        pools.put(db, pools.Pool(name, change.slots, change.description, owner))


def rename(
    cluster: Cluster, caller: Principal, name: str, new: str, change: PoolChange, team: str | None
) -> None:
    """Rename a pool, and change it. Tasks that name the old one then wait, as after a delete."""
    caller.require(Role.OPERATOR)
    if name == DEFAULT_POOL:
        raise BadInput(f"{DEFAULT_POOL} cannot be renamed.")
    new = new.strip()
    changing = ownership.changing(cluster, caller, team, "rename", _KIND, [name], Expect.EXISTING)
    with changing as (db, owner, _, _, details):
        details[name] = f"to {new}"
        if (new, owner) in _known(db):
            raise Conflict(f"The pool {new!r}{ownership.of(owner)} exists already.")
        pools.rename(db, name, new, team=owner)
        _put(db, new, change, owner)


def delete(cluster: Cluster, caller: Principal, name: str, team: str | None = None) -> None:
    """Delete a pool. The tasks of a team's then use the cluster's of that name.

    With no such pool they wait until it is made again. The cluster's default only loses its limit.
    """
    delete_many(cluster, caller, [name], team, Expect.EXISTING)


def delete_many(
    cluster: Cluster, caller: Principal, names: Collection[str], team: str | None, expect: Expect
) -> list[str]:
    """As `delete`, and return the names of those that it has deleted."""
    caller.require(Role.OPERATOR)
    with ownership.changing(cluster, caller, team, "delete", _KIND, names, expect) as change:
        for name in change.names:
            pools.delete(change.db, name, team=change.owner)
    return list(change.names)
