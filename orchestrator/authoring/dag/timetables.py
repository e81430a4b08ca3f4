"""The timetable classes, and turning what a user passes as `schedule` into a `Schedule`."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta

from orchestrator.authoring import current
from orchestrator.authoring.assets.definitions import AssetAll, BaseAsset
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.timezone import convert_to_utc, plain_utc
from orchestrator.authoring.exceptions import AirflowTimetableInvalid, Unsupported
from orchestrator.core.errors import BadInput, did_you_mean
from orchestrator.core.scheduling.cron import PRESETS, Cron, NoTick
from orchestrator.core.scheduling.time_zones import zone_name
from orchestrator.core.scheduling.timetables import manual_interval
from orchestrator.core.spec import schedule as spec
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.soundness import is_positive

Period = timedelta | relativedelta

_DECIDING_METHODS = ("next_dagrun_info", "infer_manual_data_interval", "_get_next", "_get_prev")
_LONG_AGO = datetime(1971, 1, 1, tzinfo=UTC)


class DataInterval(NamedTuple):
    """The span of time that a run is for."""

    start: datetime
    end: datetime

    @classmethod
    def exact(cls, at: datetime) -> "DataInterval":
        return cls(at, at)

    @classmethod
    def of(cls, start: Any, end: Any) -> "DataInterval":
        return cls(convert_to_utc(start), convert_to_utc(end))


class DagRunInfo(NamedTuple):
    """A run that a schedule plans: when it is due, and its interval."""

    run_after: datetime
    data_interval: DataInterval

    @classmethod
    def of(cls, run: spec.PlannedRun) -> "DagRunInfo":
        interval = DataInterval.of(run.interval.start, run.interval.end)
        return cls(convert_to_utc(run.run_after), interval)

    @property
    def logical_date(self) -> datetime:
        return self.data_interval.start


class Timetable:
    """The base of the timetables. Each only describes a schedule, and `core` computes its runs."""

    summary = ""
    _times: spec.Timetable | None = None
    _assets: spec.AssetCondition | None = None

    @property
    def description(self) -> str:
        return self.summary

    def validate(self) -> None:
        """Do nothing: a built-in timetable checks its arguments as it is made."""

    def infer_manual_data_interval(self, run_after: datetime) -> DataInterval:
        interval = manual_interval(spec.Schedule(self._times), plain_utc(run_after))
        return DataInterval.of(interval.start, interval.end)


class NullTimetable(Timetable):
    """Never schedules a run."""


class OnceTimetable(Timetable):
    """Schedules a single run."""

    summary = "@once"
    _times = spec.Once()


class ContinuousTimetable(Timetable):
    """Schedules a run as soon as the one before has ended."""

    summary = "@continuous"
    _times = spec.Continuous()


class CronDataIntervalTimetable(Timetable):
    """Schedules a run at the end of each interval between two cron ticks."""

    def __init__(
        self, cron: str = "", timezone: str | tzinfo = "UTC", *, expression: str = ""
    ) -> None:
        cron = cron or expression
        self._times = spec.CronIntervals(_expression(cron, timezone), _zone(timezone))
        self.summary, self.expression = cron, self._times.expression


class DeltaDataIntervalTimetable(Timetable):
    """Schedules a run at the end of each interval of a fixed length."""

    def __init__(self, delta: Period) -> None:
        self._times = spec.DeltaIntervals(_period(delta))
        self.summary = f"every {delta}"


class MultipleCronTriggerTimetable(Timetable):
    """Schedules a run at each tick of any of several cron expressions."""

    def __init__(
        self,
        *crons: str,
        timezone: str | tzinfo,
        interval: Period = timedelta(),
        run_immediately: bool | timedelta = False,
    ) -> None:
        if not crons:
            raise AirflowTimetableInvalid("The timetable needs at least one cron expression.")
        expressions = tuple(_expression(cron, timezone) for cron in crons)
        window = run_immediately
        seconds = window.total_seconds() if isinstance(window, timedelta) else bool(window)
        self._times = spec.CronTicks(expressions, _zone(timezone), _delta(interval), seconds)
        self.summary = ", ".join(crons)


class CronTriggerTimetable(MultipleCronTriggerTimetable):
    """Schedules a run at each tick of a cron expression."""

    def __init__(
        self,
        cron: str = "",
        *,
        expression: str = "",
        timezone: str | tzinfo,
        interval: Period = timedelta(),
        run_immediately: bool | timedelta = False,
    ) -> None:
        super().__init__(
            cron or expression,
            timezone=timezone,
            interval=interval,
            run_immediately=run_immediately,
        )


class DeltaTriggerTimetable(Timetable):
    """Schedules runs a fixed time apart."""

    def __init__(self, delta: Period, *, interval: Period = timedelta()) -> None:
        self._times = spec.DeltaTicks(_period(delta), _delta(interval))
        self.summary = f"every {delta}"


class EventsTimetable(Timetable):
    """Schedules a run at each of a list of dates."""

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = list(event_dates)
        if not all(isinstance(date, datetime) for date in self.event_dates):
            raise AirflowTimetableInvalid("Each of event_dates must be a datetime.")
        dates = tuple(sorted({plain_utc(date) for date in self.event_dates}))
        self._times = spec.Events(dates, bool(restrict_to_events))
        self.summary = description or f"{len(dates)} events"


class AssetTriggeredTimetable(Timetable):
    """Schedules a run when assets have been updated."""

    def __init__(self, assets: BaseAsset | Collection[BaseAsset]) -> None:
        condition = assets if isinstance(assets, BaseAsset) else AssetAll(*assets)
        self.asset_condition = self.dataset_condition = condition
        self._assets = condition.condition()
        self.summary = _describe(self._assets)


class DatasetTriggeredTimetable(AssetTriggeredTimetable):
    """Airflow 2's name for `AssetTriggeredTimetable`."""

    def __init__(self, datasets: BaseAsset | Collection[BaseAsset]) -> None:
        super().__init__(datasets)


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    """Schedules runs by a timetable, and also when assets have been updated."""

    def __init__(self, *, timetable: Timetable, assets: BaseAsset | Collection[BaseAsset]) -> None:
        super().__init__(assets)
        if not isinstance(timetable, Timetable) or timetable._assets:
            raise AirflowTimetableInvalid(
                "`timetable` must be a timetable of times, such as CronTriggerTimetable."
            )
        _refuse_custom(timetable)
        self.timetable = timetable
        self._times = timetable._times
        self.summary = f"{timetable.summary} or {self.summary}"


class DatasetOrTimeSchedule(AssetOrTimeSchedule):
    """Airflow 2's name for `AssetOrTimeSchedule`."""

    def __init__(
        self, *, timetable: Timetable, datasets: BaseAsset | Collection[BaseAsset]
    ) -> None:
        super().__init__(timetable=timetable, assets=datasets)


def build_schedule(
    schedule: Any,
    *,
    dialect: Dialect,
    timezone: str | tzinfo,
    start_date: datetime | None,
    end_date: datetime | None,
    catchup: bool,
) -> spec.Schedule:
    """Turn a DAG's `schedule` and dates into the `Schedule` that the cluster stores."""
    timetable = to_timetable(schedule, dialect=dialect, timezone=timezone)
    return spec.Schedule(
        timetable._times,
        timetable._assets,
        start_date and plain_utc(start_date),
        end_date and plain_utc(end_date),
        bool(catchup),
        timetable.summary,
    )


def to_timetable(schedule: Any, *, dialect: Dialect, timezone: str | tzinfo) -> Timetable:
    """The timetable that a `schedule` argument means in this dialect."""
    if isinstance(schedule, Timetable):
        _refuse_custom(schedule)
        return schedule
    match schedule:
        case None | []:
            return NullTimetable()
        case "@once":
            return OnceTimetable()
        case "@continuous":
            return ContinuousTimetable()
        case str() if _covers_intervals("cron", dialect):
            return CronDataIntervalTimetable(schedule, timezone)
        case str():
            return CronTriggerTimetable(schedule, timezone=timezone)
        case timedelta() | relativedelta() if _covers_intervals("delta", dialect):
            return DeltaDataIntervalTimetable(schedule)
        case timedelta() | relativedelta():
            return DeltaTriggerTimetable(schedule)
        case BaseAsset() | list() | tuple() | set() | frozenset():
            return AssetTriggeredTimetable(schedule)
    raise AirflowTimetableInvalid(
        f"{schedule!r} is not a schedule. Use a cron expression, a preset such as '@daily', "
        "a timedelta, a timetable, a list of assets, or None."
    )


def _covers_intervals(kind: str, dialect: Dialect) -> bool:
    with current.using(dialect=dialect):
        return bool(conf.getboolean("scheduler", f"create_{kind}_data_intervals"))


def _refuse_custom(timetable: Timetable) -> None:
    """Raise for a timetable that picks its own dates. One that only fills in arguments is fine."""
    is_built_in = isinstance(timetable, NullTimetable) or timetable._times or timetable._assets
    decides = any(
        getattr(type(timetable), name, None) is not getattr(Timetable, name, None)
        for name in _DECIDING_METHODS
    )
    if decides or not is_built_in:
        raise Unsupported(
            f"{type(timetable).__name__} is a custom timetable, and those are not supported. Use "
            "MultipleCronTriggerTimetable, EventsTimetable with the dates worked out in the file, "
            "or a cron schedule whose first task skips the unwanted days."
        )


def _expression(cron: str, timezone: str | tzinfo) -> str:
    """Check a cron expression, and return it with any preset spelled out."""
    if not isinstance(cron, str):
        raise AirflowTimetableInvalid(f"{cron!r} is not a cron expression.")
    zone = _zone(timezone)
    try:
        Cron(cron, zone).after(_LONG_AGO)
    except BadInput as error:
        hint = did_you_mean(cron, [*PRESETS, "@once", "@continuous"])
        if cron.lower() in ("none", "@none"):
            hint = " For no schedule, write None without quotes."
        raise AirflowTimetableInvalid(f"{error}{hint}") from None
    except NoTick:
        pass  # Such as 31 February: people write it to mean "never".
    return PRESETS.get(cron, cron)


def _zone(timezone: str | tzinfo) -> str:
    name = zone_name(timezone) if isinstance(timezone, tzinfo) else timezone
    if not isinstance(name, str):
        raise AirflowTimetableInvalid(
            f"The time zone {timezone!r} has no name. Use pendulum.timezone('Europe/Paris') "
            "or the like."
        )
    return name


def _delta(delta: Period) -> spec.Delta:
    if isinstance(delta, timedelta):
        return spec.Delta(delta.total_seconds())
    if not isinstance(delta, relativedelta):
        raise AirflowTimetableInvalid(f"{delta!r} is not a timedelta or a relativedelta.")
    names = ("days", "hours", "minutes", "seconds", "microseconds")
    fixed = {name: getattr(delta, name) for name in names}
    if delta != relativedelta(years=delta.years, months=delta.months, **fixed):
        raise Unsupported(f"{delta!r} sets a field rather than adding to it. Use a cron schedule.")
    return spec.Delta(timedelta(**fixed).total_seconds(), delta.years * 12 + delta.months)


def _period(delta: Period) -> spec.Delta:
    period = _delta(delta)
    if not is_positive(period):
        raise AirflowTimetableInvalid(f"A schedule's period must be positive, not {delta}.")
    return period


def _describe(condition: spec.AssetCondition, nested: bool = False) -> str:
    if isinstance(condition, spec.AssetUpdated):
        return condition.key.partition(":")[2]
    sign = " & " if isinstance(condition, spec.AllOf) else " | "
    text = sign.join(_describe(part, nested=True) for part in condition.parts)
    return f"({text})" if nested else text
