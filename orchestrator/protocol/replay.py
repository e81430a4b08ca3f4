"""What a cluster tells `tasks replay` of an attempt: its code, its run, and what it can read."""

from typing import Any

from msgspec import Struct

from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.spec.dag import DialectChoice, Pinned
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.bundles import BundleCode

# The questions that a replay puts to the cluster. None is for a Variable, a connection or a state.
ReplayQuestion = (
    questions.PullXComs
    | questions.FindRuns
    | questions.FindTasks
    | questions.DescribeDag
    | questions.FindAssetEvents
)
WITHHELD_HEADER = "X-Withheld"  # of a bundle's files: a JSON list of sentences


class Replay(Struct, frozen=True, kw_only=True):
    """One try of a task, or its first if it has had none."""

    run: RunInfo  # its conf has *** for each secret
    secret_conf: tuple[str, ...]  # the keys of those entries
    task: TaskInfo
    outcome: str | None  # None if it has had no try
    reason: str | None
    team: str
    bundle: str
    version: int
    code: BundleCode
    file: str
    dialect: DialectChoice
    params: dict[str, Any]  # the defaults that hold no secret
    pinned: Pinned | None


class FoundXCom(Struct, frozen=True, omit_defaults=True):
    """An XCom that a task by itself may read."""

    run_id: str
    task_id: str
    map_index: int
    key: str
    value: str  # with a stand-in where a secret is withheld
    has_succeeded: bool = True  # its task
    masked: str | None = None  # what people are shown, if a secret is withheld
    secrets: tuple[str, ...] = ()  # that are left in it, as only a local run's are


class ReplayAnswer(Struct, frozen=True):
    """The answer to a `ReplayQuestion`. That to `PullXComs` is a list of `FoundXCom`."""

    value: Any
    remarks: tuple[str, ...] = ()  # on what it lacks, for the person
