"""Receipts for those requests of workers that must be done once, however often they arrive."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.coordination import receipts

# Far longer than a worker repeats a request, or a proxy or a stalled server holds one back.
_KEPT_FOR = timedelta(days=1)
_C = receipts.c
_THIS = (_C.worker_id == sa.bindparam("worker")) & (_C.receipt == sa.bindparam("name"))
_OLD = sa.delete(receipts).where(_C.at < sa.bindparam("before"))


def issue(db: sa.Connection, worker_id: str, receipt: str) -> bool:
    """Note a request in the transaction that does it. False if another has, which it waits for."""
    insert = upsert(db, receipts, returning="receipt")
    return db.scalar(insert, {"worker_id": worker_id, "receipt": receipt}) is not None


def set_result(db: sa.Connection, worker_id: str, receipt: str, result: str) -> None:
    keep = sa.update(receipts).where(_THIS).values(result=result)
    db.execute(keep, {"worker": worker_id, "name": receipt})


def result(db: sa.Connection, worker_id: str, receipt: str) -> str | None:
    query = sa.select(_C.result).where(_THIS)
    kept: str | None = db.scalar(query, {"worker": worker_id, "name": receipt})
    return kept


def delete_old(db: sa.Connection, now: datetime) -> None:
    db.execute(_OLD, {"before": now - _KEPT_FOR})
