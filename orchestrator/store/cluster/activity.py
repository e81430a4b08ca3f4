"""What has happened in a span of time, and how things stand, for the engine's metrics."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import RunState, TaskState, VersionState
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.code import dags, versions
from orchestrator.store.db.tables.deadlines import deadlines
from orchestrator.store.db.tables.health import reported
from orchestrator.store.db.tables.history import asset_events, attempts, instances, runs

_LONGEST_SPAN = timedelta(minutes=10)
_R, _I, _A = runs.c, instances.c, attempts.c
_TASK = (_R.dag_id, _R.dag_version_id, _R.run_type, _I.task_id)
Rows = Sequence[sa.Row[*tuple[Any, ...]]]


class Span(NamedTuple):
    """The time after `after`, up to and with `until`, and the updates of assets since the last."""

    after: datetime
    until: datetime
    asset_updates: int

    def holds(self, column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return (column > self.after) & (column <= self.until)


def take_span(db: sa.Connection, until: datetime) -> Span:
    """Take the time that nobody has reported yet, so that a new leader goes on from there."""
    newest = db.scalar(sa.select(sa.func.max(asset_events.c.id))) or 0
    row = {"id": 1, "until": until, "asset_event_id": newest}
    db.execute(upsert(db, reported), row)
    _, after, counted = db.execute(sa.select(reported).with_for_update()).one()
    db.execute(sa.update(reported).values(until=max(after, until), asset_event_id=newest))
    fresh = sa.select(sa.func.count()).where(asset_events.c.id.between(counted + 1, newest))
    return Span(max(after, until - _LONGEST_SPAN), until, db.scalar(fresh) or 0)


def tries_started(db: sa.Connection, span: Span) -> Rows:
    """The tries that began, whether or not they have ended."""
    going = sa.select(*_TASK, _I.id, _I.tries, _I.queued_at, _I.started_at).join_from(
        instances, runs
    )
    going = going.where(_I.claim.is_not(None), span.holds(_I.started_at))
    ended = sa.select(*_TASK, _I.id, _A.number, _A.queued_at, _A.started_at)
    ended = ended.select_from(attempts.join(instances).join(runs))
    ended = ended.where(_A.ended_at > span.after, span.holds(_A.started_at))
    return list({(row.id, row.tries): row for row in db.execute(going.union_all(ended))}.values())


def tries_ended(db: sa.Connection, span: Span) -> Rows:
    is_final = (_I.tries == _A.number) & (_I.state == TaskState.FAILED)
    columns = (_A.outcome, _A.reason, _A.started_at, _A.ended_at, is_final.label("is_final"))
    query = sa.select(*_TASK, *columns).select_from(attempts.join(instances).join(runs))
    return db.execute(query.where(span.holds(_A.ended_at))).all()


def runs_started(db: sa.Connection, span: Span) -> Rows:
    recent = _R.ended_at.is_(None) | (_R.ended_at > span.after)
    query = sa.select(_R.dag_id, _R.dag_version_id, _R.run_type, _R.run_after, _R.started_at)
    return db.execute(query.where(recent, span.holds(_R.started_at), _R.revision == 0)).all()


def runs_ended(db: sa.Connection, span: Span) -> Rows:
    first_task = sa.select(sa.func.min(_I.started_at)).where(_I.run_pk == _R.id).scalar_subquery()
    dates = (_R.run_after, _R.started_at, _R.ended_at, first_task.label("first_task_at"))
    query = sa.select(_R.dag_id, _R.dag_version_id, _R.run_type, _R.state, _R.revision, *dates)
    return db.execute(query.where(span.holds(_R.ended_at), _R.started_at.is_not(None))).all()


def deadlines_closed(db: sa.Connection, span: Span) -> Rows:
    query = sa.select(_R.dag_id, deadlines.c.missed).join_from(deadlines, runs)
    return db.execute(query.where(span.holds(deadlines.c.closed_at))).all()


def open_tasks(db: sa.Connection) -> Rows:
    """Count the instances that are ready, queued, running or deferred, by task and state."""
    key = (_R.dag_id, _R.dag_version_id, _I.task_id, _I.state, _I.overrides)
    states = (TaskState.SCHEDULED, TaskState.QUEUED, TaskState.RUNNING, TaskState.DEFERRED)
    query = sa.select(*key, sa.func.count().label("number")).join_from(instances, runs)
    return db.execute(query.where(_R.ended_at.is_(None), _I.state.in_(states)).group_by(*key)).all()


def count_running_runs(db: sa.Connection) -> int:
    running = (_R.ended_at.is_(None), _R.state == RunState.RUNNING)
    return db.scalar(sa.select(sa.func.count()).where(*running)) or 0


def count_dags(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count()).where(dags.c.present)) or 0


def count_load_failures(db: sa.Connection) -> int:
    """The bundles whose newest version did not load, and the DAGs whose file no longer does."""
    newest = sa.select(sa.func.max(versions.c.id)).group_by(versions.c.bundle_id)
    rejected = (versions.c.id.in_(newest), versions.c.state == VersionState.REJECTED)
    stale = (dags.c.present, dags.c.refresh_error.is_not(None))
    return sum(
        db.scalar(sa.select(sa.func.count()).where(*each)) or 0 for each in (rejected, stale)
    )
