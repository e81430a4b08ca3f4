"""Storing what a worker has decided for task instances that are yet to be queued."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.records import TaskInfo
from orchestrator.core.spec.overrides import Overrides
from orchestrator.core.states import TaskState
from orchestrator.store import events
from orchestrator.store.db.tables.history import instances

_C = instances.c
_SET = sa.update(instances).where(_C.id == sa.bindparam("row_id"))


def decode(stored: str | None) -> Overrides | None:
    return msgspec.json.decode(stored, type=Overrides) if stored else None


def store(
    db: sa.Connection,
    dag_version_id: int,
    asked: Mapping[int, TaskInfo],
    decided: Mapping[int, Overrides],
) -> None:
    """Store the overrides for the next try of these instances, and tell the coordinator.

    `asked` has, by id, each as it was when the job was made. One that has moved on since, or that
    another job has decided for, is left alone. One that was ready and is not `decided` gets none.
    """
    # One that has become ready meanwhile has a job of its own.
    were_ready = {key for key, task in asked.items() if task.state is not TaskState.PENDING}
    known = asked.keys() & decided.keys()
    # Those that are not ready can be decided later, which is better than a deadlock over them.
    ready = _lock(db, TaskState.SCHEDULED, were_ready | known, skip_locked=False)
    ahead = _lock(db, TaskState.PENDING, known, skip_locked=True)
    rows = []
    for row in (*ready, *ahead):
        old, key = decode(row.overrides), {"dag_version_id": dag_version_id, "tries": row.tries}
        is_decided = old and old.tries == row.tries and old.dag_version_id == dag_version_id
        if row.tries == asked[row.id].tries and not is_decided:
            new = replace(decided.get(row.id, Overrides()), **key)
            rows.append({"row_id": row.id, "overrides": msgspec.json.encode(new).decode()})
            events.add(db, events.Kind.TASK, row.id)
    if rows:
        db.execute(_SET, rows)


def _lock(
    db: sa.Connection, state: TaskState, ids: Collection[int], *, skip_locked: bool
) -> Sequence[sa.Row[int, int, str]]:
    query = sa.select(_C.id, _C.tries, _C.overrides).where(_C.state == state, _C.id.in_(ids))
    return db.execute(query.order_by(_C.id).with_for_update(skip_locked=skip_locked)).all()


def forget_ahead(db: sa.Connection, run_pk: int) -> None:
    """Have the tasks of a run that are not ready decided anew, as Airflow does after a clear."""
    ahead = (_C.run_pk == run_pk, _C.state == TaskState.PENDING, _C.claim.is_(None))
    db.execute(sa.update(instances).where(*ahead, _C.overrides.is_not(None)).values(overrides=None))
