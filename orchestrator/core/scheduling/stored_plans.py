"""Reads the plan that a worker has stored for a custom timetable: which of its runs still hold."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from orchestrator.core import limits
from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.timetables import GRACE
from orchestrator.core.spec.schedule import Interval, NamedRun, Schedule
from orchestrator.core.validation import check_run_id

# A timetable may read a calendar that changes, so it is asked again and again.
_REPLAN_AFTER = timedelta(minutes=2)
# Many say nothing of a run until it is due, and Airflow asks them this often.
_REPLAN_EMPTY_AFTER = timedelta(seconds=30)


class Plan(NamedTuple):
    """The runs that a timetable said would follow the one that covered `after`."""

    after: Interval | None
    runs: tuple[NamedRun, ...]
    is_cut: bool
    stored_at: datetime


def runs_left(plan: Plan, last: Interval | None) -> tuple[NamedRun, ...] | None:
    """The plan's runs after `last`, or None if the schedule has taken another way."""
    if last == plan.after:
        return plan.runs
    places = (place for place, run in enumerate(plan.runs, 1) if run.dates.interval == last)
    return None if (place := next(places, None)) is None else plan.runs[place:]


def is_overtaken(plan: Plan, left: tuple[NamedRun, ...], now: datetime) -> bool:
    """Whether time has passed its next run by, which a DAG that does not catch up may skip."""
    if not left:
        return False
    is_late = now - max(left[0].dates.run_after, plan.stored_at) > GRACE
    return is_late or any(plan.stored_at < run.dates.run_after <= now for run in left[1:])


def replan_at(schedule: Schedule, runs: tuple[NamedRun, ...], now: datetime) -> datetime:
    """When to ask a timetable again, if no run gives a reason sooner."""
    has_ended = schedule.end_date is not None and schedule.end_date < now
    return now + (_REPLAN_AFTER if runs or has_ended else _REPLAN_EMPTY_AFTER)


def flaws_of_runs(runs: Sequence[NamedRun]) -> Iterator[str]:
    """What is wrong with runs that a worker has sent."""
    if len(runs) > limits.BACKFILL_RUNS + 1:
        yield "It planned too many runs at once."
    for run in runs:
        dates = run.dates
        moments = (dates.logical_date, dates.run_after, dates.interval.start, dates.interval.end)
        if any(moment.utcoffset() != timedelta() for moment in moments):
            yield "It planned a run whose dates are not in UTC."
        try:
            check_run_id(run.run_id, any_prefix=True)
        except BadInput as error:
            yield str(error)
    if any(a.dates.logical_date >= b.dates.logical_date for a, b in pairwise(runs)):
        yield "It does not move forward."
