"""The methods of `DAG` about when it runs. Nothing is worked out until it is asked for."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config import timezone
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.tasks.arguments import date_given, moment
from orchestrator.authoring.timetables import planning, schedules
from orchestrator.authoring.timetables.base import (
    DagRunInfo,
    DataInterval,
    TimeRestriction,
    Timetable,
)
from orchestrator.authoring.timetables.interval import DataIntervalTimetable
from orchestrator.core.scheduling.cron import PRESETS
from orchestrator.core.scheduling.timetables import manual_interval, next_run, runs_between
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.schedule import (
    CronIntervals,
    CronTicks,
    Custom,
    DeltaIntervals,
    DeltaTicks,
    Interval,
    Schedule,
)

_INSTANT = timedelta(microseconds=1)


class DagScheduling:
    """The part of `DAG` that holds its schedule, dates and time zone."""

    dag_id: str
    dialect: Dialect
    _schedule: Any
    default_args: dict[str, Any]
    _start_date: Any
    _end_date: Any
    _catchup: bool | None

    if TYPE_CHECKING:

        @property
        def tasks(self) -> list[Any]: ...

    @property
    def start_date(self) -> datetime | None:
        return moment("start_date", self._start_date, self.timezone)

    @start_date.setter
    def start_date(self, value: Any) -> None:
        self._start_date = value

    @property
    def end_date(self) -> datetime | None:
        return moment("end_date", self._end_date, self.timezone)

    @end_date.setter
    def end_date(self, value: Any) -> None:
        self._end_date = value

    @property
    def timezone(self) -> tzinfo:
        """That of its start date."""
        if own := vars(self).get("_timezone"):
            return own  # type: ignore[no-any-return]
        start = self._start_date or self.default_args.get("start_date")
        zone = start and timezone.coerce_datetime(date_given("start_date", start)).tzinfo
        return zone or timezone.default_timezone()

    @timezone.setter
    def timezone(self, zone: tzinfo) -> None:
        """The DAG's time zone, which is that of its start date unless one is set."""
        self._timezone = zone

    @property
    def catchup(self) -> bool:
        return self._catches_up(self.dialect)

    @catchup.setter
    def catchup(self, value: bool) -> None:
        self._catchup = value

    @property
    def schedule(self) -> Any:
        return self._schedule_for(self.dialect)

    @schedule.setter
    def schedule(self, value: Any) -> None:
        self._schedule = value

    schedule_interval = schedule

    @property
    def timetable(self) -> Timetable:
        return schedules.to_timetable(self.schedule, dialect=self.dialect, timezone=self.timezone)

    @timetable.setter
    def timetable(self, value: Timetable) -> None:
        self._schedule = value

    def _catches_up(self, dialect: Dialect) -> bool:
        if self._catchup is not None:
            return self._catchup
        with current.using(dialect=dialect):
            return bool(conf.getboolean("scheduler", "catchup_by_default"))

    def _schedule_for(self, dialect: Dialect) -> Any:
        if self._schedule is NOTSET:
            return timedelta(days=1) if dialect is Dialect.AIRFLOW_2 else None
        return self._schedule

    def _as_schedule(
        self, dialect: Dialect, start: datetime | None = None, end: datetime | None = None
    ) -> Schedule:
        return schedules.build_schedule(
            self._schedule_for(dialect),
            dialect=dialect,
            timezone=self.timezone,
            start_date=start,
            end_date=end,
            catchup=self._catches_up(dialect),
        )

    def _as_intervals(self) -> Schedule | None:
        """The schedule with its ticks as the borders of intervals, if it has regular ticks."""
        schedule = self._as_schedule(self.dialect)
        match schedule.timetable:
            case CronIntervals() | DeltaIntervals():
                return schedule
            case CronTicks(expressions=(expression,), timezone=zone):
                return replace(schedule, timetable=CronIntervals(expression, zone))
            case DeltaTicks(period=period):
                return replace(schedule, timetable=DeltaIntervals(period))
        return None

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        if (schedule := self._as_intervals()) is None:
            timetable, moment = self.timetable, timezone.coerce_datetime(dttm)
            return (
                timetable._get_prev(moment)
                if isinstance(timetable, DataIntervalTimetable)
                else None
            )
        if isinstance(schedule.timetable, DeltaIntervals):
            return timezone.convert_to_utc(manual_interval(schedule, dttm).start)
        return timezone.convert_to_utc(manual_interval(schedule, dttm - _INSTANT).end)

    def following_schedule(self, dttm: datetime) -> datetime | None:
        if isinstance(self._as_schedule(self.dialect).timetable, Custom):
            following = self.next_dagrun_info(self._interval_from(dttm), restricted=False)
            return timezone.convert_to_utc(following.logical_date) if following else None
        if (schedule := self._as_intervals()) is None:
            return None
        tick = manual_interval(schedule, dttm).end
        run = next_run(replace(schedule, catchup=True, start_date=tick), None, tick)
        return timezone.convert_to_utc(run.interval.end) if run else None

    def _interval_from(self, logical_date: datetime) -> DataInterval:
        """The interval that a custom timetable gives the run for this date."""
        attempt = current.attempt()
        if attempt and (attempt.run.dag_id, attempt.run.logical_date) == (
            self.dag_id,
            logical_date,
        ):
            return DataInterval.of(attempt.run.interval_start, attempt.run.interval_end)
        run = next(self.iter_dagrun_infos_between(logical_date, logical_date), None)
        return run.data_interval if run else DataInterval.of(logical_date, logical_date)

    def get_run_data_interval(self, run: DagRun) -> DataInterval:
        return DataInterval.of(run.data_interval_start, run.data_interval_end)

    @property
    def _time_restriction(self) -> TimeRestriction:
        """From the first start date to the last end date of the DAG and its tasks."""
        given = moment("start_date", self.default_args.get("start_date"), self.timezone)
        starts = (self.start_date, *([task.start_date for task in self.tasks] or [given]))
        ends = [task.end_date for task in self.tasks if task.end_date]
        end = self.end_date or (max(ends) if ends and len(ends) == len(self.tasks) else None)
        return TimeRestriction(min(filter(None, starts), default=None), end, self.catchup)

    def next_dagrun_info(
        self, last_automated_dagrun: DataInterval | None, *, restricted: bool = True
    ) -> DagRunInfo | None:
        restriction = self._time_restriction if restricted else TimeRestriction(None, None, True)
        last = Interval(*last_automated_dagrun) if last_automated_dagrun else None
        schedule = self._as_schedule(self.dialect, restriction.earliest, restriction.latest)
        if isinstance(schedule.timetable, Custom):
            return self._ask_timetable(last, restriction)
        run = next_run(replace(schedule, catchup=restriction.catchup), last, timezone.utcnow())
        return DagRunInfo.of(run) if run else None

    def _ask_timetable(
        self, last: Interval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """As in Airflow, a failure is only logged: a task with `**context` asks, for `next_ds`."""
        info = DagRunInfo.interval(*DataInterval.of(last.start, last.end)) if last else None
        try:
            return planning.next_info(self.timetable, info, restriction)
        except Exception as error:
            task_log.warning("The timetable of %s gives no next run: %r", self.dag_id, error)
            return None

    def iter_dagrun_infos_between(
        self, earliest: datetime, latest: datetime
    ) -> Iterator[DagRunInfo]:
        first, last = timezone.plain_utc(earliest), timezone.plain_utc(latest)
        schedule = self._as_schedule(self.dialect)
        if not isinstance(schedule.timetable, Custom):
            return map(DagRunInfo.of, runs_between(schedule, first, last))
        runs = planning.runs_after(self.timetable, None, TimeRestriction(first, last, True))
        return map(DagRunInfo.of, takewhile(lambda run: run.logical_date <= last, runs))

    # Airflow 2's older ways to ask the same

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> list[Any]:
        runs = self.iter_dagrun_infos_between(start_date, end_date or timezone.utcnow())
        return [run.logical_date for run in runs]

    def date_range(
        self, start_date: datetime, num: int | None = None, end_date: datetime | None = None
    ) -> list[Any]:
        """List `start_date`, tick or not, and the ticks after it. A negative `num` goes back."""
        step = self.previous_schedule if (num or 0) < 0 else self.following_schedule
        last = timezone.coerce_datetime(end_date or timezone.utcnow())
        dates: list[datetime] = []
        date: datetime | None = timezone.coerce_datetime(start_date)
        while date and (date <= last if num is None else len(dates) < abs(num)):
            dates.append(date)
            date = step(date)
        return sorted(dates)

    def normalize_schedule(self, dttm: datetime) -> datetime:
        following = self.following_schedule(dttm)
        return following if following and self.previous_schedule(following) != dttm else dttm

    def infer_automated_data_interval(self, logical_date: datetime) -> DataInterval:
        return DataInterval.of(logical_date, self.following_schedule(logical_date) or logical_date)

    def next_dagrun_after_date(self, date_last_automated_dagrun: datetime | None) -> Any:
        last = date_last_automated_dagrun
        run = self.next_dagrun_info(self.infer_automated_data_interval(last) if last else None)
        return run and run.run_after

    def is_fixed_time_schedule(self) -> bool:
        expression = self.normalized_schedule_interval
        return not isinstance(expression, str) or all(map(str.isdigit, expression.split()[:2]))

    @overridable_property
    def normalized_schedule_interval(self) -> Any:
        if not isinstance(self.schedule, str):
            return self.schedule
        return None if self.schedule == "@once" else PRESETS.get(self.schedule, self.schedule)
