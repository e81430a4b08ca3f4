"""The Timeline page."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from fastapi import APIRouter, Response

from orchestrator.core.reporting.timeline import Timeline, Try
from orchestrator.core.runs.states import FINAL_STATES, TaskState
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import attempts, instances
from orchestrator.web.dependencies import Cluster
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import Visit

router = APIRouter(include_in_schema=False)

_MOST_BARS = 500
_MOST_TICKS = 8
_TICK_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_NO_WORKER = "Waiting for a worker"


class Bar(NamedTuple):
    """In seconds from the start of the chart."""

    of: Try
    is_critical: bool
    ready: float
    start: float
    end: float
    work_start: float
    work_end: float

    @property
    def ran(self) -> float:
        return self.work_end - self.work_start

    @property
    def waited(self) -> float:
        return self.end - self.ready - self.ran


@router.get("/dags/{dag_id}/timeline")
@router.get("/dags/{dag_id}/runs/{run}/timeline")
def timeline_page(cluster: Cluster, visit: Visit, dag_id: str, run: str | None = None) -> Response:
    bars: list[Bar] = []
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id, run, or_latest=True)
        if subject.run and (began := subject.run.info.started_at):
            tries = list(_tries(db, subject.run.pk))
            began = min([began, *(one.started_at for one in tries)])
            bars = _bars(Timeline(subject.graph, began, tries), began)
    total = max([0.001, *(bar.end for bar in bars)])
    # Of a very large run, the tries that matter most.
    shown = sorted(bars, key=lambda bar: (not bar.is_critical, bar.start - bar.end))[:_MOST_BARS]
    by_worker = defaultdict(list)
    for bar in sorted(shown, key=lambda bar: (bar.of.worker == _NO_WORKER, bar.start)):
        by_worker[bar.of.worker].append(bar)
    critical = [bar for bar in bars if bar.is_critical]
    return visit.page(
        "timeline.html",
        subject=subject,
        by_worker=by_worker,
        left_out=len(bars) - len(shown),
        total=total,
        ticks=_ticks(total),
        running=sum(bar.ran for bar in critical),
        waiting=sum(bar.waited for bar in critical),
    )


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
            yield Try(*key, row.tries + 1, row.state, _NO_WORKER, now, now)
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


def _bars(timeline: Timeline, began: datetime) -> list[Bar]:
    critical = timeline.critical_path()

    def bar(one: Try) -> Bar:
        span = one.started_at, one.ended_at
        moments = timeline.ready_at(one), *span, *(one.last_turn or span)
        return Bar(one, one in critical, *((moment - began).total_seconds() for moment in moments))

    return [bar(one) for one in timeline.tries if one.worker]


def _ticks(total: float) -> list[float]:
    least = total / _MOST_TICKS
    step = next((step for step in _TICK_SECONDS if step >= least), math.ceil(least / 3600) * 3600)
    return [step * number for number in range(math.ceil(0.95 * total / step))]
