"""What a supervisor and the process it supervises say to each other.

The supervisor sends one `Job`. The process then sends questions, each of which is answered, and
notices, which are not. Its last notice is the job's result. XCom values travel as the text that
`xcom_codec` makes, and conf and asset extras as JSON text.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from msgspec import Raw, Struct

from orchestrator.core.load_report import LoadError, LoadReport, LoadWarning
from orchestrator.core.spec import DagSpec, Dialect, DialectChoice, Pinned
from orchestrator.core.states import RunState, RunType, TaskState

RETURN_KEY = "return_value"
UNMAPPED = -1

T = TypeVar("T")


class _Message(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


# Records


class RunInfo(Struct, frozen=True, kw_only=True):
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    logical_date: datetime
    interval_start: datetime
    interval_end: datetime
    run_after: datetime
    conf: str = "{}"
    queued_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


class TaskInfo(Struct, frozen=True, kw_only=True):
    task_id: str
    map_index: int = UNMAPPED
    state: TaskState
    tries: int  # attempts that started, a running one included
    max_tries: int  # the task is retried while tries <= max_tries, as in Airflow
    worker: str | None = None
    queued_at: datetime | None = None
    started_at: datetime | None = None  # of the latest try; a reschedule does not move it
    ended_at: datetime | None = None
    log_url: str = ""  # in answers; a job has its own


class XComValue(Struct, frozen=True):
    run_id: str
    task_id: str
    map_index: int
    value: str


class ConnectionRecord(Struct, frozen=True, omit_defaults=True):
    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None  # JSON text
    description: str | None = None


class AssetUpdate(Struct, frozen=True, omit_defaults=True):
    name: str
    uri: str
    extra: str = "{}"
    aliases: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # in its extra or its run's conf, which a reader must hide too


class AssetEvent(Struct, frozen=True):
    update: AssetUpdate
    at: datetime
    source: RunInfo
    task_id: str
    map_index: int


class Deferral(Struct, frozen=True, kw_only=True):
    """What `self.defer()` was given. Both sets of arguments are encoded as XCom values are."""

    name: str  # of the trigger, for people
    class_path: str
    arguments: str
    method: str
    kwargs: str
    seconds: float | None  # until it times out
    queue: str
    dialect: Dialect
    dag_file: str | None = None  # to be loaded first, since it defines the trigger


class Firing(StrEnum):
    EVENT = "event"  # with the encoded payload
    ERROR = "error"  # with a message, as has the next
    TIMEOUT = "timeout"
    SUCCESS = "success"  # these three end the task, and come with an encoded dict of XComs
    SKIPPED = "skipped"
    FAILED = "failed"


class Fired(Struct, frozen=True):
    kind: Firing
    value: str


class Resumption(Struct, frozen=True):
    method: str
    kwargs: str
    fired: Fired


# Jobs


class Source(Struct, frozen=True):
    root: str  # absolute, on the worker's disk
    file: str  # relative to the root
    dialect: DialectChoice


class Discover(_Message, frozen=True):
    """Find the DAG files at or under `target`, and the dialect of each. Ends with `Discovered`."""

    root: str
    target: str  # relative to the root; "." for all of it
    dialect: Dialect | None = None  # from --airflow
    earlier: dict[str, DialectChoice] = {}  # by file: what it followed when last submitted


class Survey(_Message, frozen=True):
    """Read the files that a search finds, for what they lack. Ends with `Surveyed`."""

    search: Discover


class Parse(_Message, frozen=True):
    """Load one file. Ends with `Parsed`."""

    source: Source


class Attempt(_Message, frozen=True, kw_only=True):
    """Run one task instance. Ends with `Outcome`."""

    source: Source
    run: RunInfo
    task: TaskInfo
    now: datetime  # by the database's clock, to compare with `task.started_at`
    reschedules: int = 0  # how often this try has given its slot back
    carried: str | None = None  # from the `Outcome` that last gave it back
    resumption: Resumption | None = None  # if it had deferred
    pinned: Pinned | None = None
    log_url: str = ""
    test_mode: bool = False  # `tasks test`: there is nobody to reschedule it, so wait in place


class Callback(_Message, frozen=True):
    """Run a DAG's callbacks, or those that a dead attempt owes. The state says which.

    The process just ends, or sends an `Outcome` if the file did not load.
    """

    source: Source
    run: RunInfo
    task: TaskInfo | None
    reason: str
    log_url: str = ""
    missed_sla: tuple[str, ...] = ()  # if any, it is these tasks that are to be reported


class RunTriggers(_Message, frozen=True):
    """Run a bundle's triggers, as the answers to `TriggerNews` say, until killed."""

    root: str


Job = Discover | Survey | Parse | Attempt | Callback | RunTriggers


# Notices


class TimeLimit(_Message, frozen=True):
    """Kill me if I am still here a grace period after `seconds`. Replaces the limit before.

    A process starts with the limit for loading a file.
    """

    seconds: float | None
    reason: str = ""


class Rendered(_Message, frozen=True):
    fields: dict[str, str]
    map_label: str | None = None


class Discovered(_Message, frozen=True):
    files: dict[str, DialectChoice]
    errors: tuple[LoadError, ...] = ()
    warnings: tuple[LoadWarning, ...] = ()


class Finding(Struct, frozen=True):
    file: str
    line: int | None
    text: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class FileSurvey(Struct, frozen=True):
    """Of a DAG file, with the helper modules that it imports."""

    dags: int  # as far as its text shows
    lacks: list[Finding]  # imports that fail
    paths: list[Finding]  # on a machine's own disk


class Surveyed(_Message, frozen=True):
    files: dict[str, FileSurvey]


class Parsed(_Message, frozen=True):
    report: LoadReport


class Ending(StrEnum):
    SUCCESS = "success"
    SKIPPED = "skipped"
    FAILED = "failed"  # retried if tries are left
    FAILED_FOR_GOOD = "failed_for_good"
    RESCHEDULE = "reschedule"
    DEFERRED = "deferred"


class Outcome(_Message, frozen=True):
    ending: Ending
    reason: str | None = None  # one line for people, unless it succeeded
    xcoms: dict[str, str] = {}  # committed with the state
    # Set if a return value is pushed: its length if tasks can be mapped over it, else 1.
    length: int | None = None
    skip: tuple[str, ...] = ()  # the tasks that a branch or short circuit rules out
    assets: tuple[AssetUpdate, ...] = ()
    delay: float = 0  # RESCHEDULE: seconds until the next poke
    carry: str | None = None  # RESCHEDULE: text to get back as `Attempt.carried`
    deferral: Deferral | None = None  # DEFERRED
    # The process stays to run callbacks. It waits for an `Answer`, which means "recorded".
    callbacks_follow: bool = False
    owes_callbacks: bool = False  # it never got as far as its task, so a job has to run them


Notice = TimeLimit | Rendered | Discovered | Surveyed | Parsed | Outcome


# Questions


class Question(_Message, Generic[T], frozen=True):
    """`answer` repeats T, for the decoder."""

    answer: ClassVar[Any] = None


class Mask(Question[None], frozen=True):
    """Hide these in all later output. What the supervisor hands out itself is hidden already."""

    secrets: tuple[str, ...]


class Redact(Question[str], frozen=True):
    """The text, with the secrets hidden that this process has been given."""

    answer = str
    text: str


class GetVariable(Question[str | None], frozen=True):
    answer = str | None
    key: str


class SetVariable(Question[None], frozen=True):
    key: str
    value: str | None  # None deletes it
    description: str | None = None


class GetConnection(Question[ConnectionRecord | None], frozen=True):
    answer = ConnectionRecord | None
    conn_id: str


class PushXCom(Question[None], frozen=True):
    key: str
    value: str


class PullXComs(Question[list[XComValue]], frozen=True):
    """Newest run first; within a run by task id and map index, or newest first for any task."""

    answer = list[XComValue]
    dag_id: str
    run_id: str
    key: str | None  # None: any key
    task_ids: tuple[str, ...] | None = None  # None: any task
    map_indexes: tuple[int, ...] | None = None  # None: all
    include_prior_dates: bool = False


class CountItems(Question[int], frozen=True):
    """The length of `ResultOf(task_id)` in this run."""

    answer = int
    task_id: str


class PullItem(Question[str], frozen=True):
    """One item of a task's result in this run, so that n mapped tasks do not read n items each.

    An item of a dict is a (key, value) pair; an item of a mapped task is one return value.
    """

    answer = str
    task_id: str
    position: int


class FindRuns(Question[list[RunInfo]], frozen=True, kw_only=True):
    """Latest logical date first. An empty filter lets all through."""

    answer = list[RunInfo]
    dag_ids: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()
    states: tuple[RunState, ...] = ()
    run_types: tuple[RunType, ...] = ()
    logical_dates: tuple[datetime, ...] = ()
    earliest: datetime | None = None  # logical dates, both included
    latest: datetime | None = None
    limit: int | None = None


class FindTasks(Question[list[TaskInfo]], frozen=True):
    answer = list[TaskInfo]
    dag_id: str
    run_id: str
    task_ids: tuple[str, ...] = ()


class DagStatus(Struct, frozen=True):
    spec: DagSpec
    paused: bool


class DescribeDag(Question[DagStatus | None], frozen=True):
    answer = DagStatus | None
    dag_id: str


class TriggerRun(Question[RunInfo], frozen=True):
    """Raises NotFound for an unknown DAG, Conflict for a taken run id, BadInput for bad conf."""

    answer = RunInfo
    dag_id: str
    run_id: str | None = None
    logical_date: datetime | None = None
    conf: str = "{}"
    reset: bool = False  # if the run exists, clear it; it is open again when the answer comes


class FindAssetEvents(Question[list[AssetEvent]], frozen=True):
    """Oldest first: every event with this key, or with None those that triggered this run."""

    answer = list[AssetEvent]
    key: str | None = None


class TriggerStart(Struct, frozen=True):
    id: int
    deferral: Deferral
    dag_id: str
    run_id: str
    task: TaskInfo


class TriggerOrders(Struct, frozen=True):
    start: list[TriggerStart]
    stop: dict[int, bool]  # each with whether to call its `on_kill`; repeated until it has ended


class TriggerNews(Question[TriggerOrders], frozen=True):
    answer = TriggerOrders
    output: dict[int, str]
    ended: dict[int, Fired | None]  # None if it was stopped


AnyQuestion = (
    Mask
    | Redact
    | GetVariable
    | SetVariable
    | GetConnection
    | PushXCom
    | PullXComs
    | CountItems
    | PullItem
    | FindRuns
    | FindTasks
    | DescribeDag
    | TriggerRun
    | FindAssetEvents
    | TriggerNews
)


class Answer(_Message, frozen=True):
    value: Raw = Raw(b"null")


class Refusal(_Message, frozen=True):
    error: Literal["BadInput", "NotFound", "Conflict", "TooLarge", "Unreachable"]
    message: str


class Supervisor(Protocol):
    """The outside world, as user code's process sees it."""

    def ask(self, question: Question[T]) -> T:
        """Raises the error from `core.errors` that a `Refusal` names."""

    def tell(self, notice: Notice) -> None:
        """After an `Outcome` that callbacks follow, returns only once it is recorded."""
