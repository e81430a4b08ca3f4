"""Reading every try of a run with its times, for a timeline."""

from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.timeline import Try
from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.services.context import Cluster
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import attempts, instances

NO_WORKER = "Waiting for a worker"  # stands for the worker of a try that has not started


def list_tries(cluster: Cluster, caller: Principal, run_pk: int) -> list[Try]:
    """List the tries that have ended, run or wait for a slot. An open one lasts until now."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return list(_tries(db, run_pk))


def _tries(db: sa.Connection, run_pk: int) -> Iterator[Try]:
    rows = {row.id: row for row in instances.of_run(db, run_pk)}
    past = attempts.of_run(db, run_pk)
    now = current_time(db)
    for stored in past:
        row = rows.get(stored.instance_id)
        if row and not (row.state is TaskState.RUNNING and row.tries == stored.number):
            yield _stored_try(row, stored, now)
    for row in rows.values():
        key = row.task_id, row.map_index
        if row.state is TaskState.RUNNING:
            turn = (row.queued_at, now) if row.reschedules else None
            yield Try(*key, row.tries, row.state, row.worker, row.started_at, now, turn)
        elif row.state in (TaskState.SCHEDULED, TaskState.QUEUED) and not row.reschedules:
            yield Try(*key, row.tries + 1, row.state, NO_WORKER, now, now)
        elif row.state in FINAL_STATES and row.ended_at and not row.tries:
            yield Try(*key, 0, row.state, None, row.ended_at, row.ended_at)


def _stored_try(row: instances.Row, stored: instances.Row, now: datetime) -> Try:
    state = TaskState.REMOVED if stored.outcome == attempts.STOPPED else stored.outcome
    times = stored.started_at, stored.ended_at
    one = Try(row.task_id, row.map_index, stored.number, state, stored.worker, *times)
    if stored.number != row.tries:
        return one
    # A task is queued anew for each turn, and its try keeps the first of those times.
    if row.reschedules or stored.queued_at < row.queued_at <= stored.ended_at:
        came_back = min(max(row.queued_at, stored.started_at), stored.ended_at)
        one.last_turn = came_back, stored.ended_at
    if row.reschedules:
        one.state, one.ended_at = row.state, now
    return one
