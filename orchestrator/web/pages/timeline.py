"""The Timeline page."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from fastapi import APIRouter, Response

from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.core.timeline import Timeline, Try
from orchestrator.store import attempts, instances, overview
from orchestrator.store.columns import NOW
from orchestrator.web.pages.subject import find_subject
from orchestrator.web.pages.visit import Visit
from orchestrator.web.services import Cluster

router = APIRouter(include_in_schema=False)

_MOST_BARS = 500
_MOST_TICKS = 8
_TICK_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_NO_WORKER = "Waiting for a worker"


class Bar(NamedTuple):
    """In seconds from the start of the chart."""

    of: Try
    ready: float
    start: float
    end: float
    is_critical: bool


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
        running=sum(bar.end - bar.start for bar in critical),
        waiting=sum(bar.start - bar.ready for bar in critical),
    )


def _tries(db: sa.Connection, run_pk: int) -> Iterator[Try]:
    rows = {row.id: row for row in instances.of_run(db, run_pk)}
    past = overview.attempts_of_run(db, run_pk)
    now = db.execute(sa.select(NOW)).scalar_one()
    for ended in past:
        row = rows.get(ended.instance_id)
        if row and not (row.state is TaskState.RUNNING and row.tries == ended.number):
            state = TaskState.REMOVED if ended.outcome == attempts.STOPPED else ended.outcome
            times = ended.started_at, ended.ended_at
            yield Try(row.task_id, row.map_index, ended.number, state, ended.worker, *times)
    for row in rows.values():
        key = row.task_id, row.map_index
        if row.state is TaskState.RUNNING:
            yield Try(*key, row.tries, row.state, row.worker, row.started_at, now)
        elif row.state in (TaskState.SCHEDULED, TaskState.QUEUED):
            yield Try(*key, row.tries + 1, row.state, _NO_WORKER, now, now)
        elif row.state in FINAL_STATES and row.ended_at and not row.tries:
            yield Try(*key, 0, row.state, None, row.ended_at, row.ended_at)


def _bars(timeline: Timeline, began: datetime) -> list[Bar]:
    critical = timeline.critical_path()

    def bar(one: Try) -> Bar:
        moments = timeline.ready_at(one), one.started_at, one.ended_at
        ready, start, end = ((moment - began).total_seconds() for moment in moments)
        return Bar(one, ready, start, end, one in critical)

    return [bar(one) for one in timeline.tries if one.worker]


def _ticks(total: float) -> list[float]:
    least = total / _MOST_TICKS
    step = next((step for step in _TICK_SECONDS if step >= least), math.ceil(least / 3600) * 3600)
    return [step * number for number in range(math.ceil(0.95 * total / step))]
