"""Copying what the tasks of a local run have left out of its database, and into another's."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.core.states import TaskState
from orchestrator.protocol.xcom_codec import DISCARDED_KEY
from orchestrator.store.db.tables.history import instances, xcoms


class StoredValue(Struct, frozen=True, omit_defaults=True):
    """One XCom, as its columns have it."""

    key: str
    value: str
    pushed_at: datetime
    masked: str | None = None
    secrets: str | None = None


class TaskResult(Struct, frozen=True, omit_defaults=True):
    """One task instance, as its columns have it, with its XComs. It is also stored as JSON."""

    task_id: str
    map_index: int
    state: TaskState
    tries: int = 0
    max_tries: int = 0
    reason: str | None = None
    length: int | None = None
    skips: str | None = None
    worker: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    map_label: str | None = None
    values: tuple[StoredValue, ...] = ()


_COLUMNS = TaskResult.__struct_fields__[:-1]


def of_run(db: sa.Connection, run_pk: int) -> list[TaskResult]:
    in_run, values = instances.c.run_pk == run_pk, defaultdict(list)
    pushed = sa.select(xcoms.c.instance_id, *(xcoms.c[n] for n in StoredValue.__struct_fields__))
    for owner, *row in db.execute(
        pushed.join(instances).where(in_run, xcoms.c.key != DISCARDED_KEY)
    ):
        values[owner].append(StoredValue(*row))
    query = sa.select(instances.c.id, *(instances.c[name] for name in _COLUMNS)).where(in_run)
    return [
        TaskResult(**dict(zip(_COLUMNS, row, strict=True)), values=tuple(values[pk]))
        for pk, *row in db.execute(query.order_by(instances.c.id))
    ]


def add(db: sa.Connection, run_pk: int, results: Sequence[TaskResult]) -> None:
    """Give a new run its instances, in this order."""
    if not results:
        return
    rows = [{name: getattr(each, name) for name in _COLUMNS} for each in results]
    insert = sa.insert(instances).values(run_pk=run_pk)
    ids = db.scalars(insert.returning(instances.c.id, sort_by_parameter_order=True), rows).all()
    owned = zip(ids, results, strict=True)
    if values := [asdict(v) | {"instance_id": pk} for pk, each in owned for v in each.values]:
        db.execute(sa.insert(xcoms), values)
