"""Airflow 2's helpers for ranges of dates, from before it had timetables."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any, cast

from croniter import croniter
from dateutil.relativedelta import relativedelta

from orchestrator.authoring.config import timezone

_EARLIEST = datetime.min.replace(tzinfo=UTC)
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def date_range(
    start_date: datetime,
    end_date: datetime | None = None,
    num: int | None = None,
    delta: Any = None,
) -> list[datetime]:
    """The start and the dates after it, up to an end or a number. A negative number goes back."""
    if not delta:
        return []
    if not isinstance(delta, str | timedelta | relativedelta):
        raise TypeError("delta must be a timedelta, a relativedelta or a cron expression.")
    if end_date and (num or start_date > end_date):
        raise ValueError("Give either num, or an end_date that is not before start_date.")
    dates = _steps(start_date, delta, backwards=(num or 0) < 0)
    if num:
        return sorted(islice(dates, abs(num)))
    end = _aware(end_date or timezone.utcnow(), None)
    return list(takewhile(lambda date: date <= end, dates))


def _steps(start: datetime, delta: Any, *, backwards: bool) -> Iterator[datetime]:
    moment, zone = start, start.tzinfo
    if isinstance(delta, str):  # a cron expression goes by the clock on the wall
        cron = croniter(timezone.cron_presets.get(delta, delta), start.replace(tzinfo=None))
    while True:
        yield _aware(moment, zone)
        if isinstance(delta, str):
            moment = (cron.get_prev if backwards else cron.get_next)(datetime)
        else:
            moment = moment - abs(delta) if backwards else moment + abs(delta)


def _aware(moment: datetime, zone: Any) -> datetime:
    return moment if moment.tzinfo else cast(datetime, timezone.make_aware(moment, zone))


def round_time(dt: datetime, delta: Any, start_date: datetime = _EARLIEST) -> datetime:
    """The nearest to `dt` of the start and the steps after it; the later of two as near.

    For a cron expression it is, as in Airflow, its last moment before the start.
    """
    if isinstance(delta, str):
        return next(islice(_steps(start_date, delta, backwards=True), 1, None))
    wanted, most = dt.replace(microsecond=0), 1

    def step(number: int) -> datetime:
        moment: datetime = start_date + number * delta
        return moment

    if step(1) <= start_date:
        raise ValueError("delta must be positive.")
    while step(most) < wanted:
        most *= 2
    after = bisect_left(range(most), wanted, lo=1, key=step)
    return min(step(after), step(after - 1), key=lambda moment: abs(moment - wanted))


def infer_time_unit(time_seconds_arr: Collection[float]) -> str:
    if not time_seconds_arr:
        return "hours"
    fitting = [unit for unit, size in _SECONDS.items() if max(time_seconds_arr) > 2 * size]
    return fitting[-1] if fitting else "seconds"


def scale_time_units(time_seconds_arr: Collection[float], unit: str) -> list[float]:
    return [seconds / _SECONDS.get(unit, 1) for seconds in time_seconds_arr]


def datetime_to_nano(datetime: datetime) -> int:
    return int(datetime.timestamp() * 10**9)
