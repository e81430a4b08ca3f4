"""What has gone wrong in the runs of many DAGs since some time. It works only on Postgres."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from orchestrator.core.run_commands.rules import RUN_STOPPED
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.states import RunState, TaskState
from orchestrator.store.db.listing import Condition
from orchestrator.store.db.tables.deadlines import deadlines
from orchestrator.store.db.tables.history import attempts, instances, runs
from orchestrator.store.runs.attempts import VERSION_RUN
from orchestrator.store.runs.runs import ORDER_DATE

_R, _I, _A = runs.c, instances.c, attempts.c
_OPEN = _R.ended_at.is_(None)
_UNKNOWN = "no cause was recorded"


class FailedTask(NamedTuple):
    """A task instance whose latest try has failed."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    reason: str
    at: datetime
    tries: int
    run_pk: int
    dag_version_id: int  # of its run

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)


class TroubledRuns(NamedTuple):
    """The runs of one DAG of which the same can be said."""

    dag_id: str
    what: str
    number: int
    first_at: datetime
    last_run_id: str


class EndedTry(NamedTuple):
    """How a try ended, and on which code."""

    outcome: str
    reason: str | None
    started_at: datetime
    ended_at: datetime
    dag_version_id: int | None


def of_dags(dag_ids: Collection[str]) -> Condition:
    """Whether a run is of one of these DAGs, which travel as one value however many they are."""
    return _R.dag_id == sa.any_(sa.literal(list(dag_ids), ARRAY(sa.Text)))


def failed_tasks(
    db: sa.Connection, dag_ids: Collection[str], since: datetime, most: int
) -> list[FailedTask]:
    """The latest `most` tasks that have failed and stayed so, the earliest first."""
    # A run that we have ended says in its reason if a task failed. So most need not be opened.
    is_suspect = (_R.state != RunState.SUCCESS) | _R.reason.is_not(None) | (_R.revision > 0)
    is_suspect |= _R.adopted_from.is_not(None)
    of_runs = of_dags(dag_ids) & (_OPEN | (_R.ended_at >= since)) & is_suspect
    return _tasks(db, of_runs, _has_failed(since), most)


def _has_failed(since: datetime) -> Condition:
    return (_I.state == TaskState.FAILED) & (_I.ended_at >= since)


def retrying_tasks(db: sa.Connection, dag_ids: Collection[str], most: int) -> list[FailedTask]:
    return _tasks(db, of_dags(dag_ids) & _OPEN, _I.state == TaskState.UP_FOR_RETRY, most)


def _tasks(db: sa.Connection, of_runs: Condition, wanted: Condition, most: int) -> list[FailedTask]:
    columns = (_I.id, _I.task_id, _I.map_index, _I.reason, _I.ended_at, _I.tries)
    # With a limit of its own, this is read run by run. Postgres would else scan all history.
    own = sa.select(*columns).where(_I.run_pk == _R.id, wanted).limit(most).lateral()
    task, at = own.c, sa.func.coalesce(own.c.ended_at, _R.queued_at)
    query = sa.select(
        *(_R.dag_id, _R.run_id, task.task_id, task.map_index),
        *(sa.func.coalesce(task.reason, _UNKNOWN), at, task.tries, _R.id, _R.dag_version_id),
    )
    query = query.join_from(runs, own, sa.true()).where(of_runs).order_by(at.desc(), task.id.desc())
    return [FailedTask._make(row) for row in reversed(db.execute(query.limit(most)).all())]


def cut_off_tasks(db: sa.Connection, run_pks: Collection[int]) -> Sequence[tuple[int, str, int]]:
    """The run, id and index of each task that was skipped because its whole run was stopped."""
    query = sa.select(_I.run_pk, _I.task_id, _I.map_index).where(_I.cause == RUN_STOPPED)
    of_runs = _I.run_pk == sa.any_(sa.literal(list(run_pks), ARRAY(sa.BigInteger)))
    return db.execute(query.where(of_runs).order_by(_I.id)).tuples().all()


def failed_by_themselves(
    db: sa.Connection, dag_ids: Collection[str], since: datetime
) -> list[TroubledRuns]:
    """The runs that failed though none of their tasks did since then, as after a timeout."""
    failed = sa.select(_I.id).where(_I.run_pk == _R.id, _has_failed(since)).limit(1)
    wanted = (_R.ended_at >= since, _R.state == RunState.FAILED, failed.scalar_subquery().is_(None))
    return _troubled(db, dag_ids, sa.func.coalesce(_R.reason, _UNKNOWN), _R.ended_at, wanted)


def flagged(db: sa.Connection, dag_ids: Collection[str], since: datetime) -> list[TroubledRuns]:
    """The runs that are green, but hide something."""
    wanted = (_R.ended_at >= since, _R.state == RunState.SUCCESS, _R.reason.is_not(None))
    return _troubled(db, dag_ids, _R.reason, _R.ended_at, wanted)


def missed_deadlines(
    db: sa.Connection, dag_ids: Collection[str], since: datetime
) -> list[TroubledRuns]:
    """The runs that have missed a deadline, by its name."""
    due = deadlines.c
    wanted = (due.run_pk == _R.id, due.missed, due.closed_at >= since)
    return _troubled(db, dag_ids, sa.func.coalesce(due.name, ""), due.closed_at, wanted)


def _troubled(
    db: sa.Connection,
    dag_ids: Collection[str],
    what: sa.ColumnElement[str],
    at: sa.ColumnElement[datetime],
    wanted: Sequence[Condition],
) -> list[TroubledRuns]:
    each = sa.select(_R.dag_id, what.label("what"), at.label("at"), _R.run_id)
    found = each.where(of_dags(dag_ids), *wanted).subquery().c
    key = (found.dag_id, found.what)
    number, first = (of.over(partition_by=key) for of in (sa.func.count(), sa.func.min(found.at)))
    query = sa.select(*key, number, first, found.run_id).distinct(*key)
    rows = map(TroubledRuns._make, db.execute(query.order_by(*key, found.at.desc())))
    return sorted(rows, key=lambda troubled: (-troubled.number, troubled.first_at))


def count_failed_runs(db: sa.Connection, since: datetime) -> dict[str, int]:
    """By DAG, how many runs have failed."""
    query = sa.select(_R.dag_id, sa.func.count()).group_by(_R.dag_id)
    wanted = (_R.ended_at >= since, _R.state == RunState.FAILED)
    return dict(db.execute(query.where(*wanted)).all())


def first_ending(db: sa.Connection, since: datetime) -> datetime | None:
    """When a run first ended since then, or a deadline was closed."""
    firsts = (
        sa.select(sa.func.min(moment)).where(moment >= since).scalar_subquery()
        for moment in (_R.ended_at, deadlines.c.closed_at)
    )
    first: datetime | None = db.scalar(sa.select(sa.func.least(*firsts)))
    return first


def count_ended_runs(db: sa.Connection, dag_ids: Collection[str], since: datetime) -> int:
    return db.scalar(sa.select(sa.func.count()).where(of_dags(dag_ids), _R.ended_at >= since)) or 0


def tries_like(db: sa.Connection, task: FailedTask, most_runs: int) -> list[EndedTry]:
    """The tries of this task in its own run and its DAG's latest, the earliest first."""
    latest = sa.select(_R.id).where(_R.dag_id == task.dag_id).order_by(ORDER_DATE.desc())
    among = sa.union(latest.limit(most_runs), sa.select(sa.literal(task.run_pk, sa.BigInteger)))
    query = sa.select(_A.outcome, _A.reason, _A.started_at, _A.ended_at, VERSION_RUN)
    query = query.select_from(attempts.join(instances).join(runs)).where(
        _R.id.in_(among), _I.task_id == task.task_id, _I.map_index == task.map_index
    )
    return [EndedTry(*row) for row in db.execute(query.order_by(_A.ended_at))]


def last_version_before(db: sa.Connection, task: FailedTask, before: datetime) -> int | None:
    """The code of the DAG's last run that had ended by then."""
    query = sa.select(_R.dag_version_id).where(_R.dag_id == task.dag_id, _R.ended_at < before)
    dag_version_id: int | None = db.scalar(query.order_by(ORDER_DATE.desc()).limit(1))
    return dag_version_id
