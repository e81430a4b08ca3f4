"""Storing what a worker has decided for task instances that wait to be queued."""

from collections.abc import Collection, Mapping

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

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
    tries: Mapping[int, int],
    decided: Mapping[int, Overrides],
) -> None:
    """Store the overrides for the next try of these instances, and tell the coordinator.

    `tries` has, by id, how many each had begun when it was asked for. One that has moved on since,
    or that another job has decided for, is left alone. One that `decided` lacks gets none.
    """
    rows = []
    for row in _lock_ready(db, tries.keys()):
        old, key = decode(row.overrides), {"dag_version_id": dag_version_id, "tries": row.tries}
        is_decided = old and old.tries == row.tries and old.dag_version_id == dag_version_id
        if row.tries == tries[row.id] and not is_decided:
            new = replace(decided.get(row.id, Overrides()), **key)
            most = row.max_tries if new.max_tries is None else new.max_tries
            text = msgspec.json.encode(new).decode()
            rows.append({"row_id": row.id, "overrides": text, "max_tries": most})
            events.add(db, events.Kind.TASK, row.id)
    if rows:
        db.execute(_SET, rows)


def _lock_ready(db: sa.Connection, ids: Collection[int]) -> list[sa.Row[int, int, int, str]]:
    ready = sa.select(_C.id, _C.tries, _C.max_tries, _C.overrides)
    ready = ready.where(_C.state == TaskState.SCHEDULED)
    return list(db.execute(ready.where(_C.id.in_(ids)).order_by(_C.id).with_for_update()))
