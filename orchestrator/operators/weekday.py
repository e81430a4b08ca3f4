"""Days of the week, as users name them."""

from collections.abc import Iterable
from enum import IntEnum

from orchestrator.core.errors import did_you_mean


class _NoSuchDay(ValueError, AttributeError, TypeError):
    """A value is no day. Airflow raises the second base for a name, and the third for a number."""


class WeekDay(IntEnum):
    """A day of the week, numbered as by `isoweekday()`."""

    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def get_weekday_number(cls, week_day_str: str) -> "WeekDay":
        return cls.convert(week_day_str)

    @classmethod
    def convert(cls, day: "str | WeekDay") -> "WeekDay":
        if isinstance(day, WeekDay):
            return day
        if isinstance(day, str) and day.upper() in cls.__members__:
            return cls[day.upper()]
        hint = did_you_mean(str(day), [name.title() for name in cls.__members__])
        raise _NoSuchDay(f"{day!r} is not a WeekDay or the name of one.{hint}")

    @classmethod
    def validate_week_day(cls, week_day: "Days") -> set["WeekDay"]:
        days = [week_day] if isinstance(week_day, str | int) else week_day
        return {cls.convert(day) for day in days}


Days = str | WeekDay | Iterable[str | WeekDay]
