"""The Timeline page."""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from fastapi import APIRouter, Response

from orchestrator.core.reporting.rounds import Try
from orchestrator.core.reporting.timeline import Timeline
from orchestrator.services.tasks.tries import NO_WORKER, get_timeline
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_MOST_BARS = 500
_MOST_TICKS = 8
_TICK_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


class Bar(NamedTuple):
    """One try on the chart. Its times are the seconds for which the run had been open."""

    of: Try
    is_critical: bool
    is_one_of_several: bool  # it has a log, and its task instance has other tries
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
    subject = find_subject(cluster, request.caller, dag_id, run, or_latest=True)
    timeline = get_timeline(cluster, request.caller, subject.run) if subject.run else None
    if not (timeline and timeline.rounds):
        return request.render("timeline.html", subject=subject, by_worker={})
    path = timeline.critical_path()
    bars = _bars(timeline, path)
    # Of a very large run, the tries that matter most.
    shown = sorted(bars, key=lambda bar: (not bar.is_critical, bar.start - bar.end))[:_MOST_BARS]
    by_worker = defaultdict(list)
    for bar in sorted(shown, key=lambda b: (not b.of.worker, b.of.worker == NO_WORKER, b.start)):
        by_worker[bar.of.worker].append(bar)
    critical = [bar for bar in bars if bar.is_critical]
    reopenings = [(timeline.offset(each.start), each.start) for each in timeline.rounds[1:]]
    total = max([0.001, *(bar.end for bar in bars), *(at for at, _ in reopenings)])
    return request.render(
        "timeline.html",
        subject=subject,
        by_worker=by_worker,
        holder_of=timeline.slot_holder,
        left_out=len(bars) - len(shown),
        total=total,
        ticks=_ticks(total),
        reopenings=reopenings,
        has_path=bool(critical),
        running=sum(bar.ran for bar in critical),
        waiting=sum(max(0, bar.end - timeline.offset(path[bar.of]) - bar.ran) for bar in critical),
    )


def _bars(timeline: Timeline, path: Mapping[Try, datetime]) -> list[Bar]:
    repeated = {one.name for one in timeline.tries if one.number > 1}

    def bar(one: Try) -> Bar:
        span = one.started_at, one.ended_at
        ready = timeline.ready_at(one) if one.worker else one.started_at
        offsets = map(timeline.offset, (ready, *span, *(one.last_turn or span)))
        has_log = one.worker not in (None, NO_WORKER)
        return Bar(
            one, bool(one.worker) and one in path, has_log and one.name in repeated, *offsets
        )

    return [bar(one) for one in timeline.tries]


def _ticks(total: float) -> list[float]:
    least = total / _MOST_TICKS
    step = next((step for step in _TICK_SECONDS if step >= least), math.ceil(least / 3600) * 3600)
    return [step * number for number in range(math.ceil(0.95 * total / step))]
