"""The Timeline page."""

import math
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from fastapi import APIRouter, Response

from orchestrator.core.reporting.timeline import Timeline, Try
from orchestrator.services.tasks.tries import NO_WORKER, list_tries
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_MOST_BARS = 500
_MOST_TICKS = 8
_TICK_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


class Bar(NamedTuple):
    """One try on the chart. Its times are in seconds from the chart's start."""

    of: Try
    is_critical: bool
    is_one_of_several: bool  # its task instance has other tries that ran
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
def timeline_page(
    cluster: ClusterDep, request: PageRequestDep, dag_id: str, run: str | None = None
) -> Response:
    bars: list[Bar] = []
    subject = find_subject(cluster, request.caller, dag_id, run, or_latest=True)
    if subject.run and (began := subject.run.info.started_at):
        tries = list_tries(cluster, request.caller, subject.run.pk)
        began = min([began, *(one.started_at for one in tries)])
        bars = _bars(Timeline(subject.graph, began, tries), began)
    total = max([0.001, *(bar.end for bar in bars)])
    # Of a very large run, the tries that matter most.
    shown = sorted(bars, key=lambda bar: (not bar.is_critical, bar.start - bar.end))[:_MOST_BARS]
    by_worker = defaultdict(list)
    for bar in sorted(shown, key=lambda bar: (bar.of.worker == NO_WORKER, bar.start)):
        by_worker[bar.of.worker].append(bar)
    critical = [bar for bar in bars if bar.is_critical]
    return request.render(
        "timeline.html",
        subject=subject,
        by_worker=by_worker,
        left_out=len(bars) - len(shown),
        total=total,
        ticks=_ticks(total),
        running=sum(bar.ran for bar in critical),
        waiting=sum(bar.waited for bar in critical),
    )


def _bars(timeline: Timeline, began: datetime) -> list[Bar]:
    critical = timeline.critical_path()
    retried = {one.name for one in timeline.tries if one.number > 1}

    def bar(one: Try) -> Bar:
        span = one.started_at, one.ended_at
        moments = timeline.ready_at(one), *span, *(one.last_turn or span)
        seconds = ((moment - began).total_seconds() for moment in moments)
        return Bar(one, one in critical, one.worker != NO_WORKER and one.name in retried, *seconds)

    return [bar(one) for one in timeline.tries if one.worker]


def _ticks(total: float) -> list[float]:
    least = total / _MOST_TICKS
    step = next((step for step in _TICK_SECONDS if step >= least), math.ceil(least / 3600) * 3600)
    return [step * number for number in range(math.ceil(0.95 * total / step))]
