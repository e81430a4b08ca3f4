"""The timetables whose runs start at a tick, and cover a fixed time before it: by default none."""

from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Self

from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config.timezone import convert_to_utc, plain_utc, utcnow
from orchestrator.authoring.exceptions import AirflowTimetableInvalid
from orchestrator.authoring.timetables.base import (
    BuiltInTimetable,
    DagRunInfo,
    DataInterval,
    TimeRestriction,
)
from orchestrator.authoring.timetables.steps import (
    CronMixin,
    DeltaMixin,
    Period,
    as_delta,
    decode_period,
    encode_period,
    name_of_zone,
)
from orchestrator.core.scheduling.timetables import first_tick
from orchestrator.core.spec import schedule as spec


class TriggerTimetable(BuiltInTimetable):
    """Plans by the steps of a mixin, so that a subclass which changes those changes its runs."""

    _interval: Period

    if TYPE_CHECKING:

        def _get_next(self, current: datetime) -> datetime: ...
        def _align_to_next(self, current: datetime) -> datetime: ...
        def _align_to_prev(self, current: datetime) -> datetime: ...

    @overridable_property
    def interval(self) -> Period:
        return self._interval

    def _calc_first_run(self) -> datetime:
        return self._align_to_prev(convert_to_utc(utcnow()))

    def infer_manual_data_interval(self, run_after: datetime) -> DataInterval:
        return DataInterval.of(run_after - self._interval, run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last, (earliest, latest, catchup) = last_automated_data_interval, restriction
        bounds = [self._get_next(last.end)] if last else []
        if earliest:
            bounds.append(self._align_to_next(earliest))
        tick = max(bounds) if bounds else self._calc_first_run()
        if not catchup:
            tick = max(tick, self._align_to_prev(convert_to_utc(utcnow())))
        if latest and tick > latest:
            return None
        return DagRunInfo.interval(convert_to_utc(tick - self._interval), tick)


class CronTriggerTimetable(CronMixin, TriggerTimetable):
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
        super().__init__(cron or expression, timezone)
        as_delta(interval)
        self._interval, self._run_immediately = interval, run_immediately

    def _first_run_window(self) -> bool | float:
        window = self._run_immediately
        return window.total_seconds() if isinstance(window, timedelta) else bool(window)

    def _as_data(self) -> spec.Timetable:
        return self._with_expressions((self._expression,))

    def _with_expressions(self, expressions: tuple[str, ...]) -> spec.CronTicks:
        zone, interval = name_of_zone(self._timezone), as_delta(self._interval)
        return spec.CronTicks(expressions, zone, interval, self._first_run_window())

    def _calc_first_run(self) -> datetime:
        now = plain_utc(utcnow())
        return convert_to_utc(first_tick(self._cron_ticks(), self._first_run_window(), now))

    def serialize(self) -> dict[str, Any]:
        return {
            "expression": self._expression,
            "timezone": name_of_zone(self._timezone),
            "interval": encode_period(self._interval),
            "run_immediately": self._first_run_window(),
        }

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(data["expression"], **_cron_options(data))


class MultipleCronTriggerTimetable(BuiltInTimetable):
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
        self._timetables = [
            CronTriggerTimetable(
                cron, timezone=timezone, interval=interval, run_immediately=run_immediately
            )
            for cron in crons
        ]

    @overridable_property
    def summary(self) -> str:
        return ", ".join(each.summary for each in self._timetables)

    def _expressions(self) -> tuple[str, ...]:
        return tuple(each._expression for each in self._timetables)

    def _as_data(self) -> spec.Timetable:
        return self._timetables[0]._with_expressions(self._expressions())

    def serialize(self) -> dict[str, Any]:
        shared = self._timetables[0].serialize()
        del shared["expression"]
        return {"expressions": list(self._expressions()), **shared}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(*data["expressions"], **_cron_options(data))


class DeltaTriggerTimetable(DeltaMixin, TriggerTimetable):
    """Schedules runs a fixed time apart."""

    def __init__(self, delta: Period, *, interval: Period = timedelta()) -> None:
        super().__init__(delta)
        as_delta(interval)
        self._interval = interval

    def _as_data(self) -> spec.Timetable:
        return spec.DeltaTicks(as_delta(self._delta), as_delta(self._interval))

    def serialize(self) -> dict[str, Any]:
        return {"delta": encode_period(self._delta), "interval": encode_period(self._interval)}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(decode_period(data["delta"]), interval=decode_period(data["interval"]))


def _cron_options(data: dict[str, Any]) -> dict[str, Any]:
    window = data.get("run_immediately", False)
    return {
        "timezone": data["timezone"],
        "interval": decode_period(data["interval"]),
        "run_immediately": window if isinstance(window, bool) else timedelta(seconds=window),
    }
