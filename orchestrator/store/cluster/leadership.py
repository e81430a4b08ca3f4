"""One coordinator leads. Each of its transactions starts by proving that it still does."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW, upsert
from orchestrator.store.db.tables import leader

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
    holder: str
    epoch: int


def current(db: sa.Connection) -> Leader | None:
    row = db.execute(_CURRENT).first()
    if row is None or row.holder is None or row.now - row.renewed_at > LEASE:
        return None
    return Leader(row.holder, row.epoch)


def acquire(db: sa.Connection, holder: str) -> int | None:
    """The new epoch, or None while another's lease runs."""
    if db.execute(_LOCK).first() is None:
        db.execute(upsert(db, leader).values(id=1, epoch=0, renewed_at=NOW))
        db.execute(_LOCK)
    if (leading := current(db)) and leading.holder != holder:
        return None
    take = sa.update(leader).values(epoch=leader.c.epoch + 1, holder=holder, renewed_at=NOW)
    epoch: int = db.execute(take.returning(leader.c.epoch)).scalar_one()
    return epoch


def renew(db: sa.Connection, epoch: int) -> datetime | None:
    """The database's time, or None if another leads now. Holds off a takeover until the commit."""
    return next((row.renewed_at for row in direct.rows(db, _RENEW, {"mine": epoch})), None)


def extend_timeouts(db: sa.Connection) -> None:
    """For this transaction only. Should we freeze in it, a takeover has to wait that long."""
    for setting in ("idle_in_transaction_session_timeout", "statement_timeout"):
        db.execute(sa.select(sa.func.set_config(setting, "120s", True)))


def resign(db: sa.Connection, epoch: int) -> None:
    db.execute(sa.update(leader).where(leader.c.epoch == epoch).values(holder=None))
