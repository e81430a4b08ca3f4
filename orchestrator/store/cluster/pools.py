"""Pools: named limits on how many tasks run at once. A `team` of None is the whole cluster."""

from collections.abc import Collection

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec
from orchestrator.core.validation import check_key
from orchestrator.store import events
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.configuration import CLUSTER_WIDE, owned_by, pools

_MOST_SLOTS = 1_000_000
_ALL = sa.select(pools).order_by(pools.c.name, pools.c.team)


class Pool(Struct, frozen=True):
    """A pool as it has been set. A team's own hides the cluster's of that name from its tasks."""

    name: str
    slots: int  # -1 for no limit
    description: str | None
    team: str | None = None


def list_all(db: sa.Connection) -> list[Pool]:
    """List the pools of the cluster and of every team."""
    return _read(db, _ALL)


def oldest_first(db: sa.Connection) -> list[Pool]:
    return _read(db, sa.select(pools).order_by(pools.c.created_at, pools.c.name))


def _read(db: sa.Connection, query: sa.Executable) -> list[Pool]:
    return [Pool(r.name, r.slots, r.description, r.team or None) for r in db.execute(query)]


def sizes(db: sa.Connection) -> dict[tuple[str, str | None], int]:
    """The slots of each pool, by its name and team."""
    return {(pool.name, pool.team): pool.slots for pool in list_all(db)}


def lacking(known: Collection[tuple[str, str | None]], spec: DagSpec, team: str) -> list[str]:
    """The pools that a team's DAG names and cannot use. `known` is what `sizes` gives."""
    used = {task.pool for task in spec.tasks} - {DEFAULT_POOL}
    return sorted(name for name in used if (name, None) not in known and (name, team) not in known)


def put(db: sa.Connection, pool: Pool) -> None:
    """Make or change a pool. A description of None leaves the one that is there."""
    check_key("pool's name", pool.name)
    if not -1 <= pool.slots <= _MOST_SLOTS:
        raise BadInput(f"A pool has 0 to {_MOST_SLOTS:,} slots, or -1 for no limit.")
    row = {
        "name": pool.name,
        "team": pool.team or CLUSTER_WIDE,
        "slots": pool.slots,
        "description": pool.description or None,
    }
    described = () if pool.description is None else ("description",)
    db.execute(upsert(db, pools, "slots", *described), row)
    events.add(db, events.Kind.CAPACITY)


def _is(name: str, team: str | None) -> sa.ColumnElement[bool]:
    return (pools.c.name == name) & owned_by(pools, team)


def describe(
    db: sa.Connection, name: str, description: str | None, *, team: str | None = None
) -> None:
    """Change only a pool's description. With None, just check that the pool exists."""
    text = pools.c.description if description is None else description or None
    if db.execute(sa.update(pools).where(_is(name, team)).values(description=text)).rowcount:
        return
    if team or name != DEFAULT_POOL:  # which has no row while it has no limit
        whose = f" of {team!r}" if team else ""
        raise NotFound(f"There is no pool {name!r}{whose} yet, so it needs a number of slots.")
    put(db, Pool(name, -1, description))


def rename(db: sa.Connection, name: str, new_name: str, *, team: str | None) -> None:
    check_key("pool's name", new_name)
    db.execute(sa.update(pools).where(_is(name, team)).values(name=new_name))
    events.add(db, events.Kind.CAPACITY)


def delete(db: sa.Connection, name: str, *, team: str | None = None) -> bool:
    events.add(db, events.Kind.CAPACITY)
    return db.execute(sa.delete(pools).where(_is(name, team))).rowcount > 0
