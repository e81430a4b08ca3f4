"""What the cluster can only learn from a user's code, such as a timetable, and the findings."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.spec.dag import Dialect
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


class Render(_Tagged, frozen=True):
    """What would these tasks' templates give in this run, which need not exist here?"""

    dialect: Dialect
    run: RunInfo | None = None  # None to learn only how the worker is set up
    tasks: tuple[TaskInfo, ...] = ()


class RenderedField(Struct, frozen=True, omit_defaults=True):
    """One template field of a task, with its secrets masked, or why it has no value."""

    task_id: str
    name: str
    value: Any = None  # in JSON's types, with the text of any other
    text: str = ""  # of the whole value
    is_plain: bool = True  # it holds no object whose text is up to its class
    varies: str | None = None  # why it need not give what it gave when the run was made
    error: str | None = None


class Rendering(Struct, frozen=True, omit_defaults=True):
    """The answer to `Render`."""

    fields: tuple[RenderedField, ...] = ()
    root: str = ""  # where the bundle was, which paths in the values start with
    has_xcom_backend: bool = False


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


DagInquiry = NextRuns | RunsBetween | ManualRun | DeadlineTime | Render
Inquiry = DagInquiry | Upload | Download


class Verdict(Struct, frozen=True, omit_defaults=True):
    """How the test of a connection has ended."""

    outcome: Literal["passed", "failed", "untested"]
    message: str
    lacks_hook: bool = False  # in this Python environment. Another may have it
    worker: str | None = None
    bundle: str | None = None  # whose packages were used, as TEAM/NAME


class Finding(_Tagged, frozen=True):
    """The answer to an inquiry, as far as it got before any fault."""

    runs: tuple[NamedRun, ...] = ()
    is_cut: bool = False  # more runs may follow
    moment: datetime | None = None
    paths: dict[int, str] = {}  # of the logs that were uploaded, by position
    rendering: Rendering | None = None
    fault: str | None = None
    verdict: Verdict | None = None
