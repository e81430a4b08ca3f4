"""Which logs wait for the remote store, which are there, and what the database keeps of those."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.protocol.inquiries import LoggedTry
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.history import instances, log_chunks, runs
from orchestrator.store.db.tables.remote_logs import remote_logs
from orchestrator.store.runs import logs
from orchestrator.store.runs.runs import ORDER_DATE

_RESTORED_FOR = timedelta(hours=1)
_MOST_AT_ONCE = 200
_CLEANER = "db clean"  # in place of a claim, as the writer of its note
_C, _I, _R = remote_logs.c, instances.c, runs.c
_IS_OVER = _I.state.in_([*FINAL_STATES, TaskState.UP_FOR_RETRY]) | _I.token.is_(None)
_HAS_ENDED = (_I.tries > _C.attempt) | (_I.claim.is_(None) & _IS_OVER)
_TRY = (_I.id, _R.run_id, _I.task_id, _I.map_index, _C.attempt, ORDER_DATE)
_READY = (
    sa.select(_R.dag_id, _R.dag_version_id, *_TRY)
    .select_from(remote_logs.join(instances).join(runs))
    .where(_C.path.is_(None), _C.not_before <= sa.bindparam("now"), _HAS_ENDED)
    .limit(_MOST_AT_ONCE)
)


class RemoteLog(NamedTuple):
    """The state of one try's log."""

    instance_id: int
    attempt: int
    path: str | None
    not_before: datetime
    failures: int
    kept: Literal["all", "ends", "none"]
    restored_until: datetime | None
    is_restored: bool


def add(db: sa.Connection, instance_id: int, attempt: int) -> None:
    db.execute(upsert(db, remote_logs), {"instance_id": instance_id, "attempt": attempt})


def lookup(db: sa.Connection, instance_id: int, attempt: int) -> RemoteLog | None:
    row = db.execute(sa.select(remote_logs).where(_this(instance_id, attempt))).first()
    return RemoteLog(*row) if row else None


def update(db: sa.Connection, instance_id: int, attempt: int, **values: Any) -> None:
    db.execute(sa.update(remote_logs).where(_this(instance_id, attempt)).values(values))


def _this(instance_id: Any, attempt: Any) -> sa.ColumnElement[bool]:
    return sa.and_(_C.instance_id == instance_id, _C.attempt == attempt)


def ready(db: sa.Connection, now: datetime) -> list[tuple[str, int, LoggedTry]]:
    """The ended tries that wait to be uploaded, each with its DAG and that one's version."""
    rows = db.execute(_READY, {"now": now})
    return [(dag_id, version, LoggedTry(*rest)) for dag_id, version, *rest in rows]


def restored_writer(instance_id: int, attempt: int) -> logs.LogWriter:
    """A restored copy is stored under the negative of its try's number, beside what was kept."""
    return logs.LogWriter(instance_id, -attempt, "restored")


def keep_restored(db: sa.Connection, instance_id: int, attempt: int, now: datetime) -> None:
    update(db, instance_id, attempt, restored_until=now + _RESTORED_FOR)


def drop_restored(db: sa.Connection, now: datetime) -> None:
    """Delete the restored copies that nobody has asked for in a while."""
    old = sa.update(remote_logs).where(_C.restored_until < now)
    old = old.values(restored_until=None, is_restored=False)
    for instance_id, attempt in db.execute(old.returning(_C.instance_id, _C.attempt)).all():
        logs.delete(db, instance_id, -attempt)


def delete_logs_of(db: sa.Connection, run_pks: Collection[int]) -> int:
    """Delete the logs of ended runs, but for those yet to be uploaded. Returns the tries' count."""
    chunk = log_chunks.c
    is_waiting = sa.exists().where(_this(chunk.instance_id, chunk.attempt), _C.path.is_(None))
    idle = sa.select(_I.id).join(runs).where(_R.id.in_(run_pks), _R.ended_at.is_not(None))
    wanted = (chunk.instance_id.in_(idle.where(_I.claim.is_(None))), chunk.attempt > 0)
    query = sa.select(chunk.instance_id, chunk.attempt).distinct()
    tries = db.execute(query.where(*wanted, chunk.claim != _CLEANER, ~is_waiting)).all()
    for instance_id, attempt in tries:
        logs.delete(db, instance_id, attempt)
        note = {0: b"--- this log was deleted by `orchestrator db clean` ---\n"}
        logs.append(db, logs.LogWriter(instance_id, attempt, _CLEANER), note)
        update(db, instance_id, attempt, kept="none")
    return len(tries)
