"""Pools: named limits on how many tasks run at once."""

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.core.validation import check_key
from orchestrator.store import events
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.configuration import pools

_MOST_SLOTS = 1_000_000
_ALL = sa.select(pools).order_by(pools.c.name)


class Pool(Struct, frozen=True):
    """A pool as an admin has set it."""

    name: str
    slots: int  # -1 for no limit
    description: str | None


def list_all(db: sa.Connection) -> list[Pool]:
    return [Pool(*row) for row in db.execute(_ALL)]


def sizes(db: sa.Connection) -> dict[str, int]:
    return {pool.name: pool.slots for pool in list_all(db)}


def put(db: sa.Connection, pool: Pool) -> None:
    """Make or change a pool. A description of None leaves the one that is there."""
    check_key("pool's name", pool.name)
    if not -1 <= pool.slots <= _MOST_SLOTS:
        raise BadInput(f"A pool has 0 to {_MOST_SLOTS:,} slots, or -1 for no limit.")
    row = {"name": pool.name, "slots": pool.slots, "description": pool.description or None}
    described = () if pool.description is None else ("description",)
    db.execute(upsert(db, pools, "slots", *described), row)
    events.add(db, events.Kind.CAPACITY)


def describe(db: sa.Connection, name: str, description: str | None) -> None:
    """Change only a pool's description. With None, just check that the pool exists."""
    text = pools.c.description if description is None else description or None
    if db.execute(sa.update(pools).where(pools.c.name == name).values(description=text)).rowcount:
        return
    if name != DEFAULT_POOL:  # which has no row while it has no limit
        raise NotFound(f"There is no pool {name!r} yet, so it needs a number of slots.")
    put(db, Pool(name, -1, description))


def delete(db: sa.Connection, name: str) -> bool:
    events.add(db, events.Kind.CAPACITY)
    return db.execute(sa.delete(pools).where(pools.c.name == name)).rowcount > 0
