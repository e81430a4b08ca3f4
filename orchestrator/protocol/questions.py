"""What a process of user code asks its supervisor for (XComs, Variables, runs), and the replies."""

from datetime import datetime
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from msgspec import Raw, Struct

from orchestrator.core.records import (
    AssetEvent,
    ConnectionRecord,
    RunInfo,
    TaskInfo,
    XComValue,
)
from orchestrator.core.runs.approvals import Approval, ApprovalRequest
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.states import RunState, RunType
from orchestrator.protocol.deferral import Fired, TriggerOrders
from orchestrator.protocol.notices import Notice

T = TypeVar("T")


class _Message(Struct, frozen=True, tag=True, omit_defaults=True):
    """The base of questions and replies."""


class Question(_Message, Generic[T], frozen=True):
    """A request that is answered with a T. `answer` repeats T, for the decoder."""

    answer: ClassVar[Any] = None


class Mask(Question[None], frozen=True):
    """Hide these in all later output. What the supervisor hands out itself is hidden already."""

    secrets: tuple[str, ...]


class ListSecrets(Question[list[str]], frozen=True):
    """Get the secrets that this process has been given."""

    answer = list[str]


class Redact(Question[str], frozen=True):
    """Get the text with the secrets hidden that this process has been given."""

    answer = str
    text: str


class GetVariable(Question[str | None], frozen=True):
    """Get a Variable's value, or None if there is no such Variable."""

    answer = str | None
    key: str


class SetVariable(Question[None], frozen=True):
    """Set or delete a Variable."""

    key: str
    value: str | None  # None deletes it
    description: str | None = None


class ListVariableKeys(Question[list[str]], frozen=True):
    """List the keys of the Variables that `GetVariable` would find, in order."""

    answer = list[str]
    prefix: str = ""


class GetConnection(Question[ConnectionRecord | None], frozen=True):
    """Get a connection, or None if there is no such connection."""

    answer = ConnectionRecord | None
    conn_id: str


class PushXCom(Question[None], frozen=True):
    """Store an XCom value of this task instance now, rather than with its outcome."""

    key: str
    value: str


class PullXComs(Question[list[XComValue]], frozen=True):
    """Get XCom values.

    Newest run first; within a run by task id and map index, or newest first for any task.
    """

    answer = list[XComValue]
    dag_id: str
    run_id: str
    key: str | None  # None: any key
    task_ids: tuple[str, ...] | None = None  # None: any task
    map_indexes: tuple[int, ...] | None = None  # None: all
    include_prior_dates: bool = False


class CountItems(Question[int], frozen=True):
    """Get the length of `ResultOf(task_id)` in this run."""

    answer = int
    task_id: str


class PullItem(Question[str], frozen=True):
    """Get one item of a task's result, so that n mapped tasks do not read n items each.

    An item of a dict is a (key, value) pair; an item of a mapped task is one return value.
    """

    answer = str
    task_id: str
    position: int


class FindRuns(Question[list[RunInfo]], frozen=True, kw_only=True):
    """Find runs, the latest first. An empty filter lets all through."""

    answer = list[RunInfo]
    dag_ids: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()
    states: tuple[RunState, ...] = ()
    run_types: tuple[RunType, ...] = ()
    logical_dates: tuple[datetime, ...] = ()
    earliest: datetime | None = None  # logical dates, both included
    latest: datetime | None = None
    undated_too: bool = False  # those two bound `run_after` where there is no logical date
    limit: int | None = None


class FindTasks(Question[list[TaskInfo]], frozen=True):
    """Find the task instances of a run: all of them, unless `task_ids` names some."""

    answer = list[TaskInfo]
    dag_id: str
    run_id: str
    task_ids: tuple[str, ...] = ()


class DagStatus(Struct, frozen=True):
    """A DAG's current version, and whether it is paused."""

    spec: DagSpec
    paused: bool


class DescribeDag(Question[DagStatus | None], frozen=True):
    """Get a DAG's status, or None if there is no such DAG."""

    answer = DagStatus | None
    dag_id: str


class TriggerRun(Question[RunInfo], frozen=True):
    """Start a run of a DAG.

    Raises NotFound for an unknown DAG, Conflict for a taken run id, BadInput for bad conf.
    """

    answer = RunInfo
    dag_id: str
    run_id: str | None = None
    logical_date: datetime | None = None
    conf: str = "{}"
    reset: bool = False  # if the run exists, clear it; it is open again when the answer comes
    undated: bool = False  # with no logical date, it is not dated now if its DAG can do without
    run_after: datetime | None = None
    note: str | None = None


class MarkTasks(Question[None], frozen=True):
    """Give tasks of a run a final state. It is done when the answer comes."""

    dag_id: str
    run_id: str
    task_ids: tuple[str, ...]
    map_index: int | None
    state: Literal["success", "failed", "skipped"]


class CancelRun(Question[None], frozen=True):
    """Stop a run and fail it."""

    dag_id: str
    run_id: str


class FindAssetEvents(Question[list[AssetEvent]], frozen=True):
    """Find the events with this key, or with None those that triggered this run, oldest first."""

    answer = list[AssetEvent]
    key: str | None = None


class AskPerson(Question[None], frozen=True):
    """Show a request to people. The task then ends its attempt, to await their input."""

    request: ApprovalRequest


class GetApproval(Question[Approval | None], frozen=True):
    """Get what this task instance has last asked a person, with the reply if there is one."""

    answer = Approval | None


class GetState(Question[str | None], frozen=True):
    """Get a value, as JSON, from the state store of this task instance or of an asset."""

    answer = str | None
    asset: str | None  # "uri:…" or "name:…"; None for the task's own store
    key: str


class SetState(Question[None], frozen=True):
    """Set or delete a value in such a store."""

    asset: str | None
    key: str | None  # None deletes all
    value: str | None = None  # None deletes it
    seconds: float | None = None  # for which a task's value is kept; None for as long as its run
    until_success: bool = False


class TriggerNews(Question[TriggerOrders], frozen=True):
    """Report the output and the ends of triggers, and get the next orders."""

    answer = TriggerOrders
    output: dict[int, str]
    ended: dict[int, Fired | None]  # None if it was stopped


class WatchedAssets(Question[dict[str, str]], frozen=True):
    """Get, by URI, the names of the assets that a running watcher updates."""

    answer = dict[str, str]
    id: int


class WatcherEvent(Question[None], frozen=True):
    """Update those assets. The answer comes when that is stored."""

    id: int
    extra: str


AnyQuestion = (
    Mask
    | ListSecrets
    | Redact
    | GetVariable
    | SetVariable
    | ListVariableKeys
    | GetConnection
    | PushXCom
    | PullXComs
    | CountItems
    | PullItem
    | FindRuns
    | FindTasks
    | DescribeDag
    | TriggerRun
    | MarkTasks
    | CancelRun
    | FindAssetEvents
    | AskPerson
    | GetApproval
    | GetState
    | SetState
    | TriggerNews
    | WatchedAssets
    | WatcherEvent
)


class Answer(_Message, frozen=True):
    """The reply to a question that could be answered."""

    value: Raw = Raw(b"null")


ErrorName = Literal["BadInput", "NotFound", "Conflict", "TooLarge", "Forbidden", "Unreachable"]


class Refusal(_Message, frozen=True):
    """The reply to a question that failed, naming a class of `core.errors`."""

    error: ErrorName
    message: str


class Supervisor(Protocol):
    """The outside world, as user code's process sees it."""

    def ask(self, question: Question[T]) -> T:
        """Return the answer, or raise the error from `core.errors` that a `Refusal` names."""

    def tell(self, notice: Notice) -> None:
        """Send a notice. For an `Outcome` that callbacks follow, wait until it is recorded."""
