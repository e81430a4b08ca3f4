"""When a DAG runs, and what it can tell about its runs. Nothing is worked out until asked for."""

from datetime import datetime, timedelta, tzinfo
from typing import Any

from msgspec.structs import replace

from orchestrator.authoring import host, timetables, timezone
from orchestrator.authoring.configuration import conf
from orchestrator.authoring.dag_run import DagRun
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.task_settings import date_given, moment
from orchestrator.core.protocol import DescribeDag
from orchestrator.core.schedule_spec import (
    CronIntervals,
    CronTicks,
    DeltaIntervals,
    DeltaTicks,
    Schedule,
)
from orchestrator.core.spec import Dialect
from orchestrator.core.timetables import manual_interval, next_run

_INSTANT = timedelta(microseconds=1)


class Scheduled:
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

    def _catches_up(self, dialect: Dialect) -> bool:
        if self._catchup is not None:
            return self._catchup
        with host.using(dialect=dialect):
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
        """Its ticks as the borders of intervals, if it has regular ones."""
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

    def get_dagrun(
        self, execution_date: datetime | None = None, run_id: str | None = None, session: Any = None
    ) -> DagRun | None:
        return next(iter(DagRun.find(self.dag_id, run_id, execution_date)), None)

    def get_last_dagrun(
        self, session: Any = None, include_externally_triggered: bool = False
    ) -> DagRun | None:
        return DagRun.latest(self.dag_id, manual_too=include_externally_triggered)

    def get_latest_execution_date(self) -> datetime | None:
        run = DagRun.latest(self.dag_id)
        return run.logical_date if run else None

    def get_active_runs(self) -> list[datetime | None]:
        return [run.logical_date for run in DagRun.find(self.dag_id, state="running")]

    def get_num_active_runs(self) -> int:
        return len(self.get_active_runs())

    def get_is_paused(self) -> bool | None:
        status = host.supervisor().ask(DescribeDag(self.dag_id))
        return status.paused if status else None
