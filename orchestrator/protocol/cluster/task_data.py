"""A worker's requests on behalf of user code: Variables, connections, XComs and runs."""

from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct

from orchestrator.core.errors import BadInput
from orchestrator.core.records import RunInfo
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.attempts import Claim, MaskedValue
from orchestrator.protocol.cluster.interface import Request

T = TypeVar("T")

ReadQuestion = (
    questions.GetVariable
    | questions.GetConnection
    | questions.PullXComs
    | questions.FindRuns
    | questions.FindTasks
    | questions.DescribeDag
    | questions.FindAssetEvents
)


class UnstorableValue(BadInput):
    """The database refused a value that user code gave, such as a number that is too large."""


class UserCodeRequest(Request[T], frozen=True):
    """A request whose values come from user code, and so may raise UnstorableValue."""


class ReadAnswer(Struct, frozen=True):
    """The answer to a `Read`, with what the supervisor has to note about it."""

    value: Any  # the answer to the question, for user code
    secrets: frozenset[str] = frozenset()  # in that value, to be hidden in logs from now on
    revision: str | None = None  # of a Variable


class Read(UserCodeRequest[ReadAnswer], frozen=True):
    """Answer a question that changes nothing."""

    question: ReadQuestion
    run_pk: int | None = None  # of the code that asks, unless that is a file being loaded
    logical_date: datetime | None = None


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

    claim: Claim | None
    key: str
    value: str
    masked: MaskedValue | None


class WriteVariable(UserCodeRequest[None], frozen=True):
    """Set or delete a Variable. Raises Conflict if there is a claim, and it no longer holds."""

    claim: Claim | None
    change: questions.SetVariable
    reload_readers: bool  # False while a file is loading, or it might be loaded for ever


class StartRun(UserCodeRequest[RunInfo], frozen=True):
    """Trigger a run, or reset one and wait until the coordinator has opened it again.

    It is not safe to repeat, and must be sent alone: the cluster itself outlasts an outage for it.
    """

    claim: Claim | None
    trigger: questions.TriggerRun
    masked_conf: MaskedValue | None
    actor: str
