"""How long runs and their tasks take, beside their DAG's earlier runs. Only on Postgres."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, array

from orchestrator.core.reporting import slowness
from orchestrator.core.states import RunState, TaskState
from orchestrator.store.db.tables.history import instances, runs
from orchestrator.store.runs.failures import of_dags
from orchestrator.store.runs.runs import ORDER_DATE

_EARLIER_RUNS = 10
_R, _I = runs.c, instances.c
_AT_WORK = (TaskState.RUNNING, TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE)


class LongRun(NamedTuple):
    """A run that took longer than those before it, which succeeded."""

    pk: int
    dag_id: str
    run_id: str
    earlier_pks: list[int]


class TaskTime(NamedTuple):
    """How long a task has taken in one run. Of a mapped task, its slowest item."""

    seconds: float
    is_at_work: bool


def long_runs(
    db: sa.Connection, dag_ids: Collection[str], since: datetime, now: datetime, most: int
) -> list[LongRun]:
    """Of each DAG's longest open and longest ended run, those most out of the ordinary."""
    least = timedelta(seconds=slowness.LEAST_EXCESS_SECONDS)
    took, key = sa.func.coalesce(_R.ended_at, now) - _R.started_at, (_R.dag_id, _R.state)
    is_recent = _R.ended_at.is_(None) | (_R.ended_at >= since)
    # The greatest pair has the id of the longest run, which a sort would take far longer to find.
    pair = array([sa.cast(sa.func.date_part("epoch", took), sa.BigInteger), _R.id])
    ids = sa.select(sa.func.max(pair, type_=ARRAY(sa.BigInteger))[2]).group_by(*key)
    ids = ids.where(of_dags(dag_ids), is_recent, _R.state != RunState.FAILED, took >= least)
    longest = (
        sa.select(_R.id, _R.dag_id, _R.run_id, ORDER_DATE.label("date"), took.label("took"))
        .where(_R.id.in_(ids.correlate(None)))
        .subquery()
    )
    earlier = (
        sa.select(_R.id, (_R.ended_at - _R.started_at).label("took"))
        .where(_R.dag_id == longest.c.dag_id, ORDER_DATE <= longest.c.date, _R.id != longest.c.id)  # noqa: SIM300
        .where(_R.state == RunState.SUCCESS)
        .order_by(ORDER_DATE.desc())
        .limit(_EARLIER_RUNS)
        .correlate(longest)
        .subquery()
    )
    history = sa.select(
        sa.func.array_agg(earlier.c.id).label("pks"),
        sa.func.percentile_cont(0.5).within_group(earlier.c.took).label("usual"),
    ).lateral()
    excess = longest.c.took - history.c.usual
    ratio = sa.extract("epoch", excess) / (sa.extract("epoch", history.c.usual) + 1)
    query = (
        sa.select(longest.c.id, longest.c.dag_id, longest.c.run_id, history.c.pks)
        .select_from(longest.join(history, sa.true()))
        .where(excess >= least, sa.func.cardinality(history.c.pks) >= slowness.FEWEST_EARLIER)
    )
    return [LongRun(*row) for row in db.execute(query.order_by(ratio.desc()).limit(most))]


def is_any_at_work(db: sa.Connection, dag_ids: Collection[str]) -> bool:
    at_work = (of_dags(dag_ids), _R.ended_at.is_(None), _I.run_pk == _R.id, _I.state.in_(_AT_WORK))
    return bool(db.scalar(sa.select(sa.exists().where(*at_work))))


def task_times(
    db: sa.Connection, run_pks: Collection[int], now: datetime
) -> defaultdict[int, dict[str, TaskTime]]:
    """By run and task, the time of what has succeeded or is still at work."""
    is_at_work = _I.state.in_(_AT_WORK)
    took = sa.extract("epoch", sa.case((is_at_work, now), else_=_I.ended_at) - _I.started_at)
    key = (_I.run_pk, _I.task_id)
    query = sa.select(*key, sa.cast(sa.func.max(took), sa.Double), sa.func.bool_or(is_at_work))
    # A mark leaves its reason, and a time that says nothing of the task.
    has_succeeded = (_I.state == TaskState.SUCCESS) & _I.reason.is_(None)
    query = query.where(_I.run_pk.in_(run_pks), took.is_not(None), is_at_work | has_succeeded)
    found: defaultdict[int, dict[str, TaskTime]] = defaultdict(dict)
    for run_pk, task_id, seconds, at_work in db.execute(query.group_by(*key)):
        found[run_pk][task_id] = TaskTime(seconds, at_work)
    return found
