"""A worker's requests on behalf of user code: Variables, connections, XComs, state and runs."""

from typing import Any, TypeVar

from msgspec import Struct, field

from orchestrator.core.errors import BadInput
from orchestrator.core.records import RunInfo
from orchestrator.core.runs.approvals import ApprovalRequest, Withheld
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.attempts import MaskedValue
from orchestrator.protocol.cluster.holds import Hold
from orchestrator.protocol.cluster.interface import Request, new_receipt

T = TypeVar("T")

ReadQuestion = (
    questions.GetVariable
    | questions.ListVariableKeys
    | questions.GetConnection
    | questions.PullXComs
    | questions.FindRuns
    | questions.FindTasks
    | questions.DescribeDag
    | questions.FindAssetEvents
    | questions.GetApproval
    | questions.GetState
)


class UnstorableValue(BadInput):
    """The database refused a value that user code gave, such as a number that is too large."""


class UserCodeRequest(Request[T], frozen=True):
    """A request whose values come from user code, and so may raise UnstorableValue.

    Its `hold` says whose code that is. Only under `run`, `check` and tests can it be None.
    """


class ReadAnswer(Struct, frozen=True):
    """The answer to a `Read`, with what the supervisor has to note about it."""

    value: Any  # the answer to the question, for user code
    secrets: frozenset[str] = frozenset()  # in that value, to be hidden in logs from now on
    revision: str | None = None  # of a Variable


class Read(UserCodeRequest[ReadAnswer], frozen=True):
    """Answer a question that changes nothing."""

    question: ReadQuestion
    hold: Hold | None


class MappedInput(Struct, frozen=True):
    """The items that a task is mapped over, and the secrets in them."""

    items: list[str]  # each encoded as an XCom value
    secrets: set[str]


class ReadMappedInput(UserCodeRequest[MappedInput], frozen=True):
    """Read the result of a task that others are mapped over. Raises Conflict until it has ended."""

    run_pk: int
    task_id: str


class WriteXCom(UserCodeRequest[None], frozen=True):
    """Raises Conflict unless the claim's attempt is running and still wanted."""

    hold: Hold | None
    key: str
    value: str
    masked: MaskedValue | None
    receipt: str = field(default_factory=new_receipt)


class WriteVariable(UserCodeRequest[None], frozen=True):
    """Set or delete a Variable."""

    hold: Hold | None
    change: questions.SetVariable
    receipt: str = field(default_factory=new_receipt)


class WriteApproval(UserCodeRequest[None], frozen=True):
    """Store what a task asks a person. Raises Conflict as `WriteXCom` does."""

    hold: Hold | None
    request: ApprovalRequest
    withheld: Withheld | None = None
    receipt: str = field(default_factory=new_receipt)


class WriteState(UserCodeRequest[None], frozen=True):
    """Change the state store of a task instance or of an asset."""

    hold: Hold | None
    change: questions.SetState
    secrets: list[str]  # in the value, which whoever reads it must hide too
    receipt: str = field(default_factory=new_receipt)


class ChangeRun(UserCodeRequest[bool | None], frozen=True):
    """Mark tasks or cancel a run. None until the coordinator has done it: send it again."""

    hold: Hold | None
    change: questions.MarkTasks | questions.CancelRun
    receipt: str = field(default_factory=new_receipt)


class StartRun(UserCodeRequest[RunInfo | None], frozen=True):
    """Trigger or reset a run. None until the coordinator has done a reset: send it again."""

    hold: Hold | None
    trigger: questions.TriggerRun
    masked_conf: MaskedValue | None
    receipt: str = field(default_factory=new_receipt)
