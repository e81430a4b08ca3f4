"""The tasks that could run and do not, in the open runs of many DAGs. Only on Postgres."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import RunState, TaskState
from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.history import instances, runs
from orchestrator.store.runs import pauses
from orchestrator.store.runs.failures import of_dags

_R, _I = runs.c, instances.c


class OpenRun(NamedTuple):
    """A running run, or one that a pause keeps from starting."""

    pk: int
    dag_id: str
    run_id: str
    dag_version_id: int
    is_held: bool
    moved_at: datetime  # when it, or any task of it, last began or ended
    is_idle: bool  # none of its tasks has a slot, wants one, or waits for a time or an event


class ReadyTask(NamedTuple):
    """The instances of a task in one run that are scheduled or queued."""

    run_pk: int
    task_id: str
    overrides: str | None
    number: int


def open_runs(db: sa.Connection, dag_ids: Collection[str]) -> list[OpenRun]:
    begun = sa.func.coalesce(_R.started_at, _R.queued_at)
    moved_at = sa.func.greatest(begun, sa.func.max(sa.func.greatest(_I.started_at, _I.ended_at)))
    quiet = (TaskState.PENDING, TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED)
    is_busy = _I.state.not_in((*quiet, TaskState.FAILED, TaskState.UPSTREAM_FAILED))
    columns = (_R.id, _R.dag_id, _R.run_id, _R.dag_version_id, pauses.HELD, moved_at)
    query = (
        sa.select(*columns, sa.func.bool_or(is_busy).is_not(True))
        .select_from(runs.join(dags).outerjoin(instances))
        .where(_R.ended_at.is_(None), of_dags(dag_ids))
        .where((_R.state == RunState.RUNNING) | pauses.HELD)
        .group_by(_R.id, dags.c.dag_id)
    )
    return [OpenRun(*row) for row in db.execute(query.order_by(_R.id))]


def ready(db: sa.Connection, dag_ids: Collection[str]) -> list[ReadyTask]:
    key = (_I.run_pk, _I.task_id, _I.overrides)
    query = sa.select(*key, sa.func.count()).join_from(instances, runs).group_by(*key)
    is_ready = _I.state.in_((TaskState.SCHEDULED, TaskState.QUEUED))
    query = query.where(_R.ended_at.is_(None), of_dags(dag_ids), is_ready)
    return [ReadyTask(*row) for row in db.execute(query.order_by(*key))]


def first_holdup(db: sa.Connection, run_pks: Collection[int]) -> dict[int, tuple[str, str]]:
    """By run, a task that waits for something outside its run, and the reason that it gives."""
    query = sa.select(_I.run_pk, _I.task_id, _I.reason).distinct(_I.run_pk)
    query = query.where(_I.run_pk.in_(run_pks), _I.state == TaskState.PENDING)
    rows = db.execute(query.where(_I.reason.is_not(None)).order_by(_I.run_pk, _I.id))
    return {pk: (task_id, reason) for pk, task_id, reason in rows}
