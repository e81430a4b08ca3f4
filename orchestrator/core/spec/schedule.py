"""When a DAG runs, as data. `scheduling/timetables.py` turns it into run times."""

from datetime import datetime

from msgspec import Struct


class _Tagged(Struct, frozen=True, tag=True, omit_defaults=True):
    """The base of the records that are stored with the name of their class."""


class Once(_Tagged, frozen=True):
    """A single run."""


class Continuous(_Tagged, frozen=True):
    """A new run as soon as the one before has ended."""


class Delta(Struct, frozen=True, omit_defaults=True):
    """A timedelta, or a relativedelta if it has months."""

    seconds: float = 0
    months: int = 0


class CronIntervals(_Tagged, frozen=True):
    """A run covers the time between two ticks and starts at the second."""

    expression: str
    timezone: str  # an IANA name, or a fixed offset such as +05:30


class DeltaIntervals(_Tagged, frozen=True):
    """A run covers one period, and starts at its end."""

    period: Delta


class CronTicks(_Tagged, frozen=True):
    """A run starts at each tick of any expression, and covers the `interval` before it."""

    expressions: tuple[str, ...]
    timezone: str
    interval: Delta = Delta()
    run_immediately: bool | float = False  # or: if the last tick is at most so many seconds old


class DeltaTicks(_Tagged, frozen=True):
    """A run starts once in each period, and covers the `interval` before it."""

    period: Delta
    interval: Delta = Delta()


class Events(_Tagged, frozen=True):
    """A run starts at each of the listed times."""

    dates: tuple[datetime, ...]  # in order
    restrict_to_events: bool = False


class Custom(_Tagged, frozen=True):
    """A user's own class picks the runs, so only a worker can tell them."""

    name: str


Timetable = (
    Once | Continuous | CronIntervals | DeltaIntervals | CronTicks | DeltaTicks | Events | Custom
)


class AssetUpdated(_Tagged, frozen=True):
    """The condition that one asset has been updated."""

    key: str  # "uri:…", "name:…" or "alias:…"


class AllOf(_Tagged, frozen=True):
    """The condition that all of its parts are met."""

    parts: tuple["AssetCondition", ...]


class AnyOf(_Tagged, frozen=True):
    """The condition that one of its parts is met."""

    parts: tuple["AssetCondition", ...]


AssetCondition = AssetUpdated | AllOf | AnyOf


class Schedule(Struct, frozen=True, omit_defaults=True):
    """When a DAG runs. With neither a timetable nor assets, only when it is triggered."""

    timetable: Timetable | None = None
    assets: AssetCondition | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    catchup: bool = False
    summary: str = ""  # for people: "@daily", "every 6:00:00"


class Interval(Struct, frozen=True):
    """The data interval of a run."""

    start: datetime
    end: datetime


class PlannedRun(Struct, frozen=True):
    """The dates of a run that may not exist yet."""

    logical_date: datetime
    interval: Interval
    run_after: datetime


class RunDates(Struct, frozen=True):
    """The dates of a run that no schedule has planned, which may have only `run_after`."""

    logical_date: datetime | None
    interval: Interval | None
    run_after: datetime


class NamedRun(Struct, frozen=True):
    """A run that may not exist yet, with the id that its timetable gives it."""

    dates: PlannedRun
    run_id: str
