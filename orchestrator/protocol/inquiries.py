"""What the cluster can only learn from a user's code, such as a timetable, and the findings."""

from datetime import datetime

from msgspec import Struct

from orchestrator.core.spec.schedule import Interval, NamedRun


class _Tagged(Struct, frozen=True, tag=True, omit_defaults=True):
    """The base of inquiries and findings."""


class NextRuns(_Tagged, frozen=True):
    """Which runs follow the one that covered `last`? Past the first, as far as a moment allows."""

    last: Interval | None
    catchup: bool
    most: int
    most_ahead: int  # of those that are not due yet
    seconds: float


class RunsBetween(_Tagged, frozen=True):
    """Which runs would a backfill of these logical dates make?"""

    first: datetime
    last: datetime


class ManualRun(_Tagged, frozen=True):
    """Which interval and id does a run get that is triggered for this date?"""

    logical_date: datetime


class DeadlineTime(_Tagged, frozen=True):
    """When is this deadline of the run due?"""

    run_id: str
    position: int
    reference: datetime | None  # None if it is the user's own


class LoggedTry(Struct, frozen=True):
    """One try of a task instance, with what the path of its log is made of."""

    instance_id: int
    run_id: str
    task_id: str
    map_index: int
    number: int
    logical_date: datetime  # or `run_after`, if the run has none


class Upload(_Tagged, frozen=True):
    """Put logs in the remote store. Each is in `folder`, named by its try's position."""

    folder: str
    tries: tuple[LoggedTry, ...]


class Download(_Tagged, frozen=True):
    """Fetch a log from the remote store, into the file `0` in `folder`."""

    folder: str
    logged: LoggedTry
    path: str


DagInquiry = NextRuns | RunsBetween | ManualRun | DeadlineTime
Inquiry = DagInquiry | Upload | Download


class Finding(_Tagged, frozen=True):
    """The answer to an inquiry, as far as it got before any fault."""

    runs: tuple[NamedRun, ...] = ()
    is_cut: bool = False  # more runs may follow
    moment: datetime | None = None
    paths: dict[int, str] = {}  # of the logs that were uploaded, by position
    fault: str | None = None
