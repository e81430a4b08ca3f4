"""Pools: named limits on how many tasks run at once."""

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.errors import BadInput
from orchestrator.core.inputs import check_key
from orchestrator.store import events
from orchestrator.store.columns import upsert
from orchestrator.store.tables import pools

_MOST_SLOTS = 1_000_000
_ALL = sa.select(pools).order_by(pools.c.name)


class Pool(Struct, frozen=True):
    name: str
    slots: int  # -1 for no limit
    description: str | None


def list_all(db: sa.Connection) -> list[Pool]:
    return [Pool(*row) for row in db.execute(_ALL)]


def sizes(db: sa.Connection) -> dict[str, int]:
    return {pool.name: pool.slots for pool in list_all(db)}


def put(db: sa.Connection, pool: Pool) -> None:
    check_key("pool's name", pool.name)
    if not -1 <= pool.slots <= _MOST_SLOTS:
        raise BadInput(f"A pool has 0 to {_MOST_SLOTS:,} slots, or -1 for no limit.")
    row = {"name": pool.name, "slots": pool.slots, "description": pool.description}
    db.execute(upsert(db, pools, "slots", "description"), row)
    events.add(db, events.Kind.CAPACITY)


def delete(db: sa.Connection, name: str) -> bool:
    events.add(db, events.Kind.CAPACITY)
    return db.execute(sa.delete(pools).where(pools.c.name == name)).rowcount > 0
