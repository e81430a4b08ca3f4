"""The deadlines of runs: when each is due, and whether it was met."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import RunState
from orchestrator.store.db import direct
from orchestrator.store.db.tables.deadlines import deadlines
from orchestrator.store.db.tables.history import runs
from orchestrator.store.runs.runs import ORDER_DATE

BATCH = 200
_C = deadlines.c
_OPEN = _C.missed.is_(None)
_DUE = (
    sa.select(deadlines)
    .where(_OPEN, _C.due_at <= sa.bindparam("now"))
    .order_by(_C.due_at)
    .limit(BATCH)
)
_OF_RUN = sa.select(deadlines).where(_C.run_pk == sa.bindparam("pk")).order_by(_C.position)


class Deadline(NamedTuple):
    """One alert's deadline for one run."""

    run_pk: int
    position: int
    dag_version_id: int  # whose alerts `position` counts
    name: str | None
    due_at: datetime | None = None  # None until a worker has worked it out, or if it could not
    queued_at: datetime | None = None  # if it counts from that, and so starts again with a clear
    missed: bool | None = None  # None until it is due
    error: str | None = None
    closed_at: datetime | None = None


def add(db: sa.Connection, deadline: Deadline) -> None:
    db.execute(sa.insert(deadlines), deadline._asdict())


def update(db: sa.Connection, run_pk: int, position: int, **values: Any) -> bool:
    """Change a deadline that is still open. False if it is not."""
    this = (_C.run_pk == run_pk, _C.position == position, _OPEN)
    return db.execute(sa.update(deadlines).where(*this).values(values)).rowcount > 0


def due(db: sa.Connection, now: datetime) -> list[Deadline]:
    """The open deadlines whose time has come, the earliest first."""
    return [Deadline(*row) for row in direct.rows(db, _DUE, {"now": now})]


def of_run(db: sa.Connection, run_pk: int) -> list[Deadline]:
    return [Deadline(*row) for row in direct.rows(db, _OF_RUN, {"pk": run_pk})]


def latest_durations(db: sa.Connection, dag_id: str, most: int) -> Sequence[float]:
    """The seconds that the DAG's latest successful runs took."""
    run = runs.c
    query = sa.select(run.started_at, run.ended_at).where(
        run.dag_id == dag_id, run.state == RunState.SUCCESS, run.started_at.is_not(None)
    )
    rows = db.execute(query.order_by(ORDER_DATE.desc()).limit(most))
    return [(ended - started).total_seconds() for started, ended in rows]
