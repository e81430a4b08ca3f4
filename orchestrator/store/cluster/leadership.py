"""The lease that makes one coordinator the leader.

Each takeover starts a new epoch. Each of the leader's transactions begins by renewing the lease for
its own epoch, which proves that it still leads.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW, upsert
from orchestrator.store.db.tables.coordination import leader

LEASE = timedelta(seconds=6)

_LOCK = sa.select(leader.c.id).with_for_update()
_CURRENT = sa.select(leader, NOW.label("now"))
_RENEW = (
    sa.update(leader)
    .where(leader.c.epoch == sa.bindparam("mine"))
    .values(renewed_at=NOW)
    .returning(leader.c.renewed_at)
)


class Leader(NamedTuple):
    """The coordinator that holds the lease."""

    holder: str
    epoch: int


def current(db: sa.Connection) -> Leader | None:
    """Return the leader, or None if no lease is running."""
    row = db.execute(_CURRENT).first()
    if row is None or row.holder is None or row.now - row.renewed_at > LEASE:
        return None
    return Leader(row.holder, row.epoch)


def renewed_at(db: sa.Connection) -> datetime | None:
    row = db.execute(_CURRENT).first()
    return row.renewed_at if row else None


def acquire(db: sa.Connection, holder: str) -> int | None:
    """Take the lease and return the new epoch, or None while another's lease runs."""
    if db.execute(_LOCK).first() is None:
        db.execute(upsert(db, leader).values(id=1, epoch=0, renewed_at=NOW))
        db.execute(_LOCK)
    if (leading := current(db)) and leading.holder != holder:
        return None
    take = sa.update(leader).values(epoch=leader.c.epoch + 1, holder=holder, renewed_at=NOW)
    epoch: int = db.execute(take.returning(leader.c.epoch)).scalar_one()
    return epoch


def renew(db: sa.Connection, epoch: int) -> datetime | None:
    """Renew the lease and return the database's time, or None if another leads now.

    It holds off a takeover until the commit.
    """
    return next((row.renewed_at for row in direct.rows(db, _RENEW, {"mine": epoch})), None)


def extend_timeouts(db: sa.Connection) -> None:
    """Give this one transaction two minutes. Should we freeze in it, a takeover waits as long."""
    db.execute(sa.select(sa.func.set_config("idle_in_transaction_session_timeout", "120s", True)))


def resign(db: sa.Connection, epoch: int) -> None:
    db.execute(sa.update(leader).where(leader.c.epoch == epoch).values(holder=None))
