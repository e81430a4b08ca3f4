"""Helpers for dates. A date without a zone is in AIRFLOW__CORE__DEFAULT_TIMEZONE, or in UTC."""

import datetime as dt
from typing import Any, overload

import pendulum
from pendulum.tz.local_timezone import get_local_timezone

from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.core.scheduling.cron import PRESETS

utc = pendulum.UTC
cron_presets = PRESETS


def default_timezone() -> dt.tzinfo:
    name = conf.get("core", "default_timezone")
    return local_timezone() if name == "system" else parse_timezone(name)


def local_timezone() -> dt.tzinfo:
    return get_local_timezone()


def parse_timezone(name: str | int) -> dt.tzinfo:
    return pendulum.timezone(name)


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def utc_epoch() -> dt.datetime:
    return dt.datetime(1970, 1, 1, tzinfo=utc)


def is_localized(value: dt.datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: dt.datetime) -> bool:
    return not is_localized(value)


def datetime(*fields: Any, **named: Any) -> dt.datetime:
    return dt.datetime(*fields, **{"tzinfo": default_timezone(), **named})


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> Any:
    return pendulum.parse(string, tz=timezone or default_timezone(), strict=strict)


def from_timestamp(timestamp: float, tz: Any = utc) -> pendulum.DateTime:
    return pendulum.from_timestamp(timestamp, tz)


def make_aware(value: dt.datetime | None, timezone: dt.tzinfo | None = None) -> dt.datetime | None:
    if value and is_localized(value):
        raise ValueError(f"{value} has a time zone already.")
    return coerce_datetime(value, timezone)


def make_naive(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    if is_naive(value):
        raise ValueError(f"{value} has no time zone to remove.")
    local = value.astimezone(timezone or default_timezone())
    return dt.datetime.combine(local.date(), local.time(), None)


@overload
def coerce_datetime(v: dt.datetime, tz: dt.tzinfo | None = None) -> pendulum.DateTime: ...
@overload
def coerce_datetime(v: None, tz: dt.tzinfo | None = None) -> None: ...
def coerce_datetime(v: dt.datetime | None, tz: dt.tzinfo | None = None) -> pendulum.DateTime | None:
    """Make a pendulum date, in `tz` if it had no zone. Of a repeated time, take the second."""
    if v is None:
        return None
    if is_localized(v):
        return pendulum.instance(v)
    wall = dt.datetime.combine(v.date(), v.time(), None).replace(fold=1)
    return pendulum.instance(wall, tz or default_timezone())


@overload
def convert_to_utc(value: dt.datetime) -> pendulum.DateTime: ...
@overload
def convert_to_utc(value: None) -> None: ...
def convert_to_utc(value: dt.datetime | None) -> pendulum.DateTime | None:
    return None if value is None else coerce_datetime(value).in_timezone(utc)


def days_ago(
    n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0
) -> dt.datetime:
    time = dt.time(hour, minute, second, microsecond)
    return dt.datetime.combine(utcnow().date(), time, utc) - dt.timedelta(days=n)


def plain_utc(value: dt.datetime | str) -> dt.datetime:
    """A date as the cluster takes it: of the standard class, in UTC."""
    moment = convert_to_utc(parse(value) if isinstance(value, str) else value)
    return dt.datetime.combine(moment.date(), moment.time(), dt.UTC)
