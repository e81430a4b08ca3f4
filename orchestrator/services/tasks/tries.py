"""Reading every try of a run with its times, for its timeline and its duration."""

import threading
from collections.abc import Iterator
from datetime import UTC, datetime

import sqlalchemy as sa
from cachetools import LRUCache, cached

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.rounds import Try, rounds_of
from orchestrator.core.reporting.timeline import Timeline
from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.process import shelf_life
from orchestrator.services.context import Cluster
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import attempts, instances, runs

NO_WORKER = "Waiting for a worker"  # stands for the worker of a try that has not started


def get_timeline(cluster: Cluster, caller: Principal, run: runs.Run) -> Timeline:
    """Read the tries that have ended, run or wait for a slot. An open one lasts until now."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        graph = cluster.graphs.get(db, run.dag_version_id)
        now = current_time(db, good_for=shelf_life.UNLIMITED if run.info.ended_at else 0)
        return Timeline(graph, run.info, _tries(db, run.pk, now), now)


def seconds_open(cluster: Cluster, caller: Principal, run: runs.Run) -> float:
    """How long a run has taken, without the time from an end until a clear or mark reopened it."""
    caller.require(Role.VIEWER)
    info = run.info
    earlier = _seconds_before_reopening(cluster, run) if info.clear_number else 0
    if info.started_at and not info.ended_at:
        shelf_life.limit(0)
    latest = (info.ended_at or datetime.now(UTC)) - info.started_at if info.started_at else None
    return earlier + (max(0, latest.total_seconds()) if latest else 0)


@cached(
    LRUCache(5000),
    key=lambda _, run: (run.pk, run.info.clear_number, run.info.started_at, run.info.queued_at),
    lock=threading.Lock(),
)
def _seconds_before_reopening(cluster: Cluster, run: runs.Run) -> float:
    with cluster.database.connect() as db:
        graph, now = cluster.graphs.get(db, run.dag_version_id), current_time(db)
        rounds = rounds_of(run.info, graph, _tries(db, run.pk, now), now)
    return sum(each.seconds for each in (rounds[:-1] if run.info.started_at else rounds))


def _tries(db: sa.Connection, run_pk: int, now: datetime) -> Iterator[Try]:
    rows = {row.id: row for row in instances.of_run(db, run_pk)}
    past = attempts.of_run(db, run_pk)
    for stored in past:
        row = rows.get(stored.instance_id)
        if row and not (row.state is TaskState.RUNNING and row.tries == stored.number):
            yield _stored_try(row, stored, now)
    for row in rows.values():
        key = row.task_id, row.map_index
        if row.state is TaskState.RUNNING:
            turn = (row.queued_at, now) if row.reschedules else None
            times = min(row.queued_at, row.started_at), row.started_at, now
            yield Try(*key, row.tries, row.state, row.worker, *times, turn)
        elif row.state in (TaskState.SCHEDULED, TaskState.QUEUED) and not row.reschedules:
            yield Try(*key, row.tries + 1, row.state, NO_WORKER, now, now, now)
        elif row.state in FINAL_STATES and row.ended_at and not row.tries:
            yield Try(*key, 0, row.state, None, row.ended_at, row.ended_at, row.ended_at)


def _stored_try(row: instances.Row, stored: instances.Row, now: datetime) -> Try:
    state = TaskState.REMOVED if stored.outcome == attempts.STOPPED else stored.outcome
    times = min(stored.queued_at, stored.started_at), stored.started_at, stored.ended_at
    one = Try(row.task_id, row.map_index, stored.number, state, stored.worker, *times)
    if stored.number != row.tries:
        return one
    one.is_overruled = row.state in FINAL_STATES and row.state != stored.outcome
    # A task is queued anew for each turn, and its try keeps the first of those times.
    if row.reschedules or stored.queued_at < row.queued_at <= stored.ended_at:
        came_back = min(max(row.queued_at, stored.started_at), stored.ended_at)
        one.last_turn = came_back, stored.ended_at
    if row.reschedules:
        one.state, one.ended_at = row.state, now
    return one
