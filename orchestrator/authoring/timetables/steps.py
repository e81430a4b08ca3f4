"""The two ways to step through time, by a cron expression or by a period, as mixins.

Their private names are Airflow's, since users' timetables call and override them.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from dateutil.relativedelta import relativedelta

from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config.timezone import convert_to_utc, parse_timezone, plain_utc
from orchestrator.authoring.exceptions import AirflowTimetableInvalid, Unsupported
from orchestrator.core.errors import BadInput, did_you_mean
from orchestrator.core.scheduling.cron import PRESETS, Cron, NoTick
from orchestrator.core.scheduling.time_zones import zone_name, zone_named
from orchestrator.core.spec import schedule as spec
from orchestrator.core.spec.soundness import is_positive

Period = timedelta | relativedelta

_LONG_AGO = datetime(1971, 1, 1, tzinfo=UTC)
_FIXED_FIELDS = ("days", "hours", "minutes", "seconds", "microseconds")


class CronMixin:
    """Steps from one tick of a cron expression to another."""

    def __init__(
        self, cron: str = "", timezone: str | tzinfo = "UTC", *, expression: str = ""
    ) -> None:
        self._given = cron or expression
        self._expression = _checked_expression(self._given, name_of_zone(timezone))
        self._timezone: Any = as_zone(timezone)  # subclasses give it to pendulum

    @overridable_property
    def summary(self) -> str:
        return self._given

    @overridable_property
    def description(self) -> str:
        return self._given

    @overridable_property
    def expression(self) -> str:
        return self._expression

    @overridable_property
    def timezone(self) -> Any:
        return self._timezone

    def _cron_ticks(self) -> Cron:
        return Cron(self._expression, name_of_zone(self._timezone))

    def _get_next(self, current: datetime) -> datetime:
        return convert_to_utc(self._cron_ticks().after(plain_utc(current)))

    def _get_prev(self, current: datetime) -> datetime:
        return convert_to_utc(self._cron_ticks().before(plain_utc(current)))

    def _align_to_next(self, current: datetime) -> datetime:
        later = self._get_next(current)
        return current if self._get_prev(later) == current else later

    def _align_to_prev(self, current: datetime) -> datetime:
        earlier = self._get_prev(current)
        return current if self._get_next(earlier) == current else earlier


class DeltaMixin:
    """Steps by a fixed period, from wherever it starts."""

    def __init__(self, delta: Period) -> None:
        if not is_positive(as_delta(delta)):
            raise AirflowTimetableInvalid(f"A schedule's period must be positive, not {delta}.")
        self._delta = delta

    @overridable_property
    def summary(self) -> str:
        return f"every {self._delta}"

    @overridable_property
    def delta(self) -> Period:
        return self._delta

    def _get_next(self, current: datetime) -> datetime:
        return convert_to_utc(current + self._delta)

    def _get_prev(self, current: datetime) -> datetime:
        return convert_to_utc(current - self._delta)

    def _align_to_next(self, current: datetime) -> datetime:
        return current

    _align_to_prev = _align_to_next


def _checked_expression(cron: str, zone: str) -> str:
    """Check a cron expression, and return it with any preset spelled out."""
    if not isinstance(cron, str):
        raise AirflowTimetableInvalid(f"{cron!r} is not a cron expression.")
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


def name_of_zone(timezone: str | tzinfo) -> str:
    name = zone_name(timezone) if isinstance(timezone, tzinfo) else timezone
    if not isinstance(name, str):
        raise AirflowTimetableInvalid(
            f"The time zone {timezone!r} has no name. Use pendulum.timezone('Europe/Paris') "
            "or the like."
        )
    return name


def as_zone(timezone: str | tzinfo) -> tzinfo:
    if isinstance(timezone, tzinfo):
        return timezone
    return zone_named(timezone) if timezone.startswith(("+", "-")) else parse_timezone(timezone)


def as_delta(delta: Period) -> spec.Delta:
    if isinstance(delta, timedelta):
        return spec.Delta(delta.total_seconds())
    if not isinstance(delta, relativedelta):
        raise AirflowTimetableInvalid(f"{delta!r} is not a timedelta or a relativedelta.")
    fixed = {name: getattr(delta, name) for name in _FIXED_FIELDS}
    if delta != relativedelta(years=delta.years, months=delta.months, **fixed):
        raise Unsupported(f"{delta!r} sets a field rather than adding to it. Use a cron schedule.")
    return spec.Delta(timedelta(**fixed).total_seconds(), delta.years * 12 + delta.months)


def encode_period(period: Period) -> float | dict[str, Any]:
    """Write a period as `serialize` has it: seconds, or the fields of a relativedelta."""
    if isinstance(period, timedelta):
        return period.total_seconds()
    return {n: value for n in ("years", "months", *_FIXED_FIELDS) if (value := getattr(period, n))}


def decode_period(value: float | dict[str, Any]) -> Period:
    return relativedelta(**value) if isinstance(value, dict) else timedelta(seconds=value)
