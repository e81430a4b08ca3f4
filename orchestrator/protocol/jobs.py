"""The jobs that a supervisor gives a process of user code. Each process gets one."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from orchestrator.core.records import (
    RunInfo,
    TaskInfo,
)
from orchestrator.core.spec.dag import Dialect, DialectChoice, Pinned
from orchestrator.core.spec.deadlines import MissedDeadline
from orchestrator.protocol.deferral import Resumption
from orchestrator.protocol.inquiries import Inquiry
from orchestrator.protocol.listeners import AssetNews, StateChange


class _Job(Struct, frozen=True, tag=True, omit_defaults=True):
    """The base of the jobs."""


class Source(Struct, frozen=True):
    """Where a DAG file is, and which version of Airflow it follows."""

    root: str  # absolute, on the worker's disk
    file: str  # relative to the root
    dialect: DialectChoice


class Share(Struct, frozen=True):
    """No job: become a fork server, with these libraries imported or this file loaded."""

    libraries: tuple[str, ...]
    source: Source | None
    root: str  # of the one bundle that the libraries are for; empty if they are for any
    dialect: Dialect | None
    is_reordered: bool  # a library is there already that the file imports after another


class Discover(_Job, frozen=True):
    """Find the DAG files at or under `target`, and the dialect of each. Ends with `Discovered`."""

    root: str
    target: str  # relative to the root; "." for all of it
    dialect: Dialect | None = None  # from --airflow
    earlier: dict[str, DialectChoice] = {}  # by file: what it followed when last submitted


class Survey(_Job, frozen=True):
    """Read the files that a search finds, for what they lack. Ends with `Surveyed`."""

    search: Discover


class Parse(_Job, frozen=True):
    """Load one file. Ends with `Parsed`."""

    source: Source
    has_failed_before: bool | None = None  # None if listeners are not to hear of a failure
    lists_inputs: bool = False


class Mode(StrEnum):
    """What an attempt is for. Outside a run nobody would reschedule it, so it waits in place."""

    RUN = "run"
    TEST = "test"  # `tasks test`
    REPLAY = "replay"  # `tasks replay`, of which no callback, listener or XCom backend hears


class Attempt(_Job, frozen=True, kw_only=True):
    """Run one task instance. Ends with `Outcome`."""

    source: Source
    run: RunInfo
    task: TaskInfo
    now: datetime  # by the database's clock, to compare with `task.started_at`
    reschedules: int = 0  # how often this try has given its slot back
    carried: str | None = None  # from the `Outcome` that last gave it back
    resumption: Resumption | None = None  # if it had deferred
    pinned: Pinned | None = None
    has_plugins: bool = False  # `DagSpec.has_plugins`
    log_url: str = ""
    mode: Mode = Mode.RUN


class Callback(_Job, frozen=True):
    """Run a DAG's callbacks, or those that a dead attempt owes. The state says which.

    The process just ends, or sends an `Outcome` if the file did not load.
    """

    source: Source
    run: RunInfo
    task: TaskInfo | None
    reason: str
    log_url: str = ""
    missed_sla: tuple[str, ...] = ()  # if any, it is these tasks that are to be reported
    changes: tuple[StateChange, ...] = ()  # if any, it is listeners that are called
    deadline: MissedDeadline | None = None  # if so, it is its alert that is raised


class Announce(_Job, frozen=True):
    """Tell listeners of assets. The process just ends."""

    source: Source
    news: AssetNews


class FindOverrides(_Job, frozen=True):
    """Apply mutation hooks and priority strategies to ready tasks. Ends with `OverridesFound`."""

    source: Source
    run: RunInfo
    tasks: tuple[TaskInfo, ...]


class InspectPlugins(_Job, frozen=True):
    """Load the plugins that are installed on the worker. Ends with `PluginsInspected`."""


class RunTriggers(_Job, frozen=True):
    """Run a bundle's triggers, as the answers to `TriggerNews` say, until killed."""

    root: str


class Answering(_Job, frozen=True):
    """Put an inquiry to a DAG's code. Each `Found` replaces the one before."""

    source: Source
    dag_id: str
    inquiry: Inquiry


class TryConnection(_Job, frozen=True):
    """Call the `test_connection()` of a connection's hook. Ends with `Found`."""

    conn_id: str
    seconds: float
    dialect: Dialect


class RenderFile(_Job, frozen=True):
    """Render the templates of a file's DAGs, each for one run. Ends with `FileRendered`."""

    source: Source
    runs: tuple[RunInfo, ...]


class LookUpSecret(_Job, frozen=True):
    """Find a Variable or a connection for a preview, as a task would. Ends with `SecretFound`."""

    root: str  # of the bundle's code in use. Empty if it has none
    name: str
    is_connection: bool = False


Job = (
    Discover
    | Survey
    | InspectPlugins
    | Parse
    | Attempt
    | Callback
    | Announce
    | FindOverrides
    | RunTriggers
    | Answering
    | TryConnection
    | RenderFile
    | LookUpSecret
)
