"""The methods of `DAG` about when it runs. Nothing is worked out until it is asked for."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Any

from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config import timezone
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.dag import timetables
from orchestrator.authoring.dag.timetables import DagRunInfo, DataInterval
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.tasks.arguments import date_given, moment
from orchestrator.core.scheduling.cron import PRESETS
from orchestrator.core.scheduling.timetables import manual_interval, next_run, runs_between
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.schedule import (
    CronIntervals,
    CronTicks,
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
    def timetable(self) -> timetables.Timetable:
        return timetables.to_timetable(self.schedule, dialect=self.dialect, timezone=self.timezone)

    @timetable.setter
    def timetable(self, value: timetables.Timetable) -> None:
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
        return timetables.build_schedule(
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
            return None
        if isinstance(schedule.timetable, DeltaIntervals):
            return timezone.convert_to_utc(manual_interval(schedule, dttm).start)
        return timezone.convert_to_utc(manual_interval(schedule, dttm - _INSTANT).end)

    def following_schedule(self, dttm: datetime) -> datetime | None:
        if (schedule := self._as_intervals()) is None:
            return None
        tick = manual_interval(schedule, dttm).end
        run = next_run(replace(schedule, catchup=True, start_date=tick), None, tick)
        return timezone.convert_to_utc(run.interval.end) if run else None

    def get_run_data_interval(self, run: DagRun) -> DataInterval:
        return DataInterval.of(run.data_interval_start, run.data_interval_end)

    def next_dagrun_info(
        self, last_automated_dagrun: DataInterval | None, *, restricted: bool = True
    ) -> DagRunInfo | None:
        schedule = replace(self._as_schedule(self.dialect), catchup=True)
        if restricted:
            start = self.start_date or moment(
                "start_date", self.default_args.get("start_date"), self.timezone
            )
            schedule = self._as_schedule(self.dialect, start, self.end_date)
        last = Interval(*last_automated_dagrun) if last_automated_dagrun else None
        run = next_run(schedule, last, timezone.utcnow())
        return DagRunInfo.of(run) if run else None

    def iter_dagrun_infos_between(
        self, earliest: datetime, latest: datetime
    ) -> Iterator[DagRunInfo]:
        bounds = timezone.plain_utc(earliest), timezone.plain_utc(latest)
        return map(DagRunInfo.of, runs_between(self._as_schedule(self.dialect), *bounds))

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
