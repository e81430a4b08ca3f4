"""Waiting for a moment, or for a day of the week."""

import math
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Any, Unpack

from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config import timezone
from orchestrator.authoring.context.task_context import date_of_run
from orchestrator.authoring.current import Context
from orchestrator.operators.sensors.base import BuiltInSensor, BuiltInSensorKeywords
from orchestrator.operators.sensors.waiting import Wait, has_users_code
from orchestrator.operators.weekday import Days, WeekDay


class _MomentSensor(BuiltInSensor):
    """The base of sensors that sleep until a moment.

    The moment is worked out once, since it may depend on "now".
    """

    _carried_attributes = (*BuiltInSensor._carried_attributes, "_moment")
    _moment: datetime | None = None

    def poke(self, context: Context) -> Any:
        moment = self._moment or self._find_moment(context)
        self.log.info("Waiting until %s", moment.isoformat())
        return timezone.utcnow() >= moment

    def _find_moment(self, context: Context) -> datetime:
        raise NotImplementedError

    def _poke_until_done(self, context: Context, wait: Wait) -> Any:
        if self.deferrable and not self._has_own_timeout:
            self.timeout = math.inf
        self._moment = self._moment or timezone.plain_utc(self._find_moment(context))
        try:
            return super()._poke_until_done(context, wait)
        finally:  # a subclass may wait again, for another moment
            self._reached, self._moment = self._moment, None

    def _start(self, context: Context) -> datetime:
        """When the wait began. In reschedule mode that was in an earlier process."""
        started = self.reschedule and context and context["ti"].start_date
        return started or timezone.utcnow()

    def _restore_from_0_1(self, carried: str) -> None:
        self._moment = timezone.plain_utc(carried)

    def _event(self) -> Any:
        return timezone.convert_to_utc(self._reached)

    def _pause(self, earlier_pokes: int) -> float:
        left = (self._moment - timezone.utcnow()).total_seconds() if self._moment else 0
        is_plain_wait = left > 0 and not has_users_code(self, ["poke"])
        return left if is_plain_wait else super()._pause(earlier_pokes)


class DateTimeSensor(_MomentSensor):
    """Waits until a date and time."""

    template_fields: Sequence[str] = ("target_time",)

    def __init__(
        self, *, target_time: datetime | str, **kwargs: Unpack[BuiltInSensorKeywords]
    ) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def _find_moment(self, context: Context) -> datetime:
        if not isinstance(self.target_time, datetime | str):
            raise TypeError(f"target_time must be a datetime or text, not {self.target_time!r}.")
        return timezone.plain_utc(self.target_time)


class TimeSensor(_MomentSensor):
    """Waits for a time of day, in the DAG's zone, on the day on which the task starts."""

    def __init__(self, *, target_time: time, **kwargs: Unpack[BuiltInSensorKeywords]) -> None:
        super().__init__(**kwargs)
        if not isinstance(target_time, time):
            raise TypeError(f"target_time must be a datetime.time, not {target_time!r}.")
        self.target_time = target_time

    @overridable_property
    def target_datetime(self) -> datetime:
        return timezone.convert_to_utc(self._moment or self._find_moment({}))

    def _find_moment(self, context: Context) -> datetime:
        zone = self._dag.timezone if self._dag else None
        today = timezone.make_naive(self._start(context), zone).date()
        return timezone.coerce_datetime(datetime.combine(today, self.target_time, None), zone)


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` after the end of the run's data interval, or else its `run_after`."""

    template_fields: Sequence[str] = ("delta",)

    def __init__(
        self, *, delta: timedelta | int | str, **kwargs: Unpack[BuiltInSensorKeywords]
    ) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def _poke_until_done(self, context: Context, wait: Wait) -> Any:
        result = super()._poke_until_done(context, wait)
        # Airflow's deferrable one returns True if it never had to wait.
        return True if self.deferrable else result

    def _find_moment(self, context: Context) -> datetime:
        return timezone.plain_utc(date_of_run(context, "data_interval_end")) + _span(self.delta)


class WaitSensor(_MomentSensor):
    """Waits for `time_to_wait` from the task's start."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(
        self, time_to_wait: timedelta | int | str, **kwargs: Unpack[BuiltInSensorKeywords]
    ) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait
        if not self._has_own_timeout:
            self.timeout = math.inf

    def _find_moment(self, context: Context) -> datetime:
        return timezone.plain_utc(self._start(context)) + _span(self.time_to_wait)


class _Async(BuiltInSensor):
    """Makes a sensor deferrable, whatever its arguments say."""

    deferrable = True

    if not TYPE_CHECKING:  # so that the arguments are those of the sensor that it is mixed into

        def __init__(self, **kwargs: Any) -> None:
            super().__init__(**{**kwargs, "deferrable": True})


class DateTimeSensorAsync(_Async, DateTimeSensor):
    """A `DateTimeSensor` that is always deferrable."""


class TimeSensorAsync(_Async, TimeSensor):
    """A `TimeSensor` that is always deferrable."""


class TimeDeltaSensorAsync(_Async, TimeDeltaSensor):
    """A `TimeDeltaSensor` that is always deferrable."""


class DayOfWeekSensor(BuiltInSensor):
    """Waits for a day of the week, in UTC."""

    _carried_attributes = (*BuiltInSensor._carried_attributes, "_days")

    def __init__(
        self,
        *,
        week_day: Days,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Unpack[BuiltInSensorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self._days = WeekDay.validate_week_day(week_day)
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day

    def poke(self, context: Context) -> bool:
        moment = date_of_run(context) if self.use_task_logical_date else timezone.utcnow()
        return moment.isoweekday() in self._days


def _span(value: timedelta | float | str) -> timedelta:
    """An argument as a timedelta. A number, or text that a template made of one, means minutes."""
    return timedelta(minutes=float(value)) if isinstance(value, int | float | str) else value
