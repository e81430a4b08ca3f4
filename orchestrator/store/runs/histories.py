"""Reading across the runs of one DAG: where a run stands among them, and how a task has fared."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import TaskState
from orchestrator.store.db.columns import Moment
from orchestrator.store.db.tables.history import attempts, instances, runs
from orchestrator.store.runs.attempts import VERSION_RUN, version_number
from orchestrator.store.runs.runs import ORDER_DATE, Run

_A, _I, _R = attempts.c, instances.c, runs.c


class TaskInRun(NamedTuple):
    """How a task fared in one run. Of a mapped task, the figures are those of its worst item."""

    run_id: str
    date: datetime
    states: Counter[str]
    tries: int
    seconds: float | None  # of its latest try that has ended
    peak_memory_bytes: int | None
    version: int | None


def count_runs(db: sa.Connection, dag_id: str, *conditions: sa.ColumnElement[bool]) -> int:
    return db.scalar(sa.select(sa.func.count()).where(_R.dag_id == dag_id, *conditions)) or 0


def count_later_runs(db: sa.Connection, run: Run) -> int:
    own = sa.tuple_(sa.literal(run.info.order_date, Moment), sa.literal(run.pk))
    return count_runs(db, run.info.dag_id, sa.tuple_(ORDER_DATE, _R.id) > own)


def of_task(
    db: sa.Connection, dag_id: str, task_id: str, map_index: int | None, limit: int, offset: int
) -> list[TaskInRun]:
    """The task in a page of its DAG's runs, the latest first. A run without it has no states."""
    page = sa.select(_R.id, _R.run_id, ORDER_DATE).where(_R.dag_id == dag_id)
    page = page.order_by(ORDER_DATE.desc(), _R.id.desc()).limit(limit).offset(offset)
    listed = db.execute(page).all()
    own = [_I.run_pk.in_([row.id for row in listed]), _I.task_id == task_id]
    own += [
        _I.state != TaskState.REMOVED,
        *([] if map_index is None else [_I.map_index == map_index]),
    ]
    states: defaultdict[int, Counter[str]] = defaultdict(Counter)
    counting = sa.select(_I.run_pk, _I.state, sa.func.count()).group_by(_I.run_pk, _I.state)
    for pk, state, count in db.execute(counting.where(*own)):
        states[pk][state] = count
    seconds = sa.cast(
        sa.extract("epoch", _A.ended_at) - sa.extract("epoch", _A.started_at), sa.Double
    )
    worst = (_I.tries, seconds, _A.peak_memory_bytes, VERSION_RUN)
    latest_try = (_A.instance_id == _I.id) & (_A.number == _I.tries)
    figures = (
        sa.select(_I.run_pk, *(sa.func.max(each).label(f"f{n}") for n, each in enumerate(worst)))
        .select_from(instances.join(runs).outerjoin(attempts, latest_try))
        .where(*own)
        .group_by(_I.run_pk)
        .subquery()
    )
    *plain, version = figures.c
    found = {pk: rest for pk, *rest in db.execute(sa.select(*plain, version_number(version)))}
    return [
        TaskInRun(run_id, date, states[pk], *found.get(pk, (0, None, None, None)))
        for pk, run_id, date in listed
    ]
