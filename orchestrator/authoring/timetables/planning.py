"""Calls a user's timetable, and turns what it says into plain, checked runs."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.config.timezone import convert_to_utc, is_naive, plain_utc
from orchestrator.authoring.exceptions import AirflowTimetableInvalid
from orchestrator.authoring.states import DagRunType
from orchestrator.authoring.timetables.base import (
    DagRunInfo,
    DataInterval,
    TimeRestriction,
    Timetable,
)
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.schedule import Interval, NamedRun, PlannedRun
from orchestrator.core.states import RunType
from orchestrator.core.validation import check_run_id


def runs_after(
    timetable: Timetable, last: Interval | None, restriction: TimeRestriction
) -> Iterator[PlannedRun]:
    """Yield the runs after the one that covered `last`. Raises if their dates do not advance."""
    run = _next(timetable, PlannedRun(last.start, last, last.end) if last else None, restriction)
    # After a change of schedule, the new one's first intervals may begin in time that has had runs.
    while run and last and run.logical_date <= last.start and run.interval.end > last.end:
        left_out, run = run, _next(timetable, run, restriction)
        if run and run.logical_date <= left_out.logical_date:
            break
    while run:
        if last and run.logical_date <= last.start:
            raise AirflowTimetableInvalid(
                f"It does not move forward: after the run for {last.start.isoformat()} it planned "
                f"one for {run.logical_date.isoformat()}."
            )
        yield run
        last, run = run.interval, _next(timetable, run, restriction)


def next_info(
    timetable: Timetable, last: DagRunInfo | None, restriction: TimeRestriction
) -> DagRunInfo | None:
    """Whatever the timetable says follows `last`, unchecked."""
    earliest, latest, catchup = restriction
    restriction = TimeRestriction(convert_to_utc(earliest), convert_to_utc(latest), catchup)
    return timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=restriction)


def _next(
    timetable: Timetable, last: PlannedRun | None, restriction: TimeRestriction
) -> PlannedRun | None:
    info = next_info(timetable, DagRunInfo.of(last) if last else None, restriction)
    if info is None:
        return None
    if not isinstance(info, DagRunInfo):
        raise AirflowTimetableInvalid(f"next_dagrun_info must return a DagRunInfo, not {info!r}.")
    interval = _interval(info.data_interval)
    return PlannedRun(interval.start, interval, _moment(info.run_after))


def manual_run(timetable: Timetable, logical_date: datetime) -> NamedRun:
    """The run that someone triggers for this date."""
    moment = convert_to_utc(logical_date)
    interval = _interval(timetable.infer_manual_data_interval(run_after=moment))
    return named(timetable, PlannedRun(logical_date, interval, logical_date), RunType.MANUAL)


def named(timetable: Timetable, run: PlannedRun, run_type: RunType) -> NamedRun:
    """Have the timetable name a run, with the arguments that the file's Airflow would pass."""
    if current.dialect() is Dialect.AIRFLOW_2:
        dates = {"logical_date": convert_to_utc(run.logical_date)}
    else:
        dates = {"run_after": convert_to_utc(run.run_after)}
    interval = DataInterval.of(run.interval.start, run.interval.end)
    run_id = timetable.generate_run_id(
        run_type=DagRunType(run_type), data_interval=interval, **dates
    )
    try:
        return NamedRun(run, check_run_id(str(run_id), any_prefix=True))
    except BadInput as error:
        raise AirflowTimetableInvalid(f"generate_run_id: {error}") from None


def _interval(given: Any) -> Interval:
    if not (isinstance(given, tuple) and len(given) == 2):
        raise AirflowTimetableInvalid(f"A run needs a DataInterval, not {given!r}.")
    start, end = map(_moment, given)
    if start > end:
        raise AirflowTimetableInvalid(
            f"An interval ends at {end.isoformat()}, before its start at {start.isoformat()}."
        )
    return Interval(start, end)


def _moment(given: Any) -> datetime:
    if not isinstance(given, datetime) or is_naive(given):
        raise AirflowTimetableInvalid(f"{given!r} is not a datetime with a time zone.")
    return plain_utc(given)
