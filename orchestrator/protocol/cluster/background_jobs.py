"""A worker's requests about background jobs: user code that is no task, and takes no slot."""

from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.spec.deadlines import MissedDeadline
from orchestrator.core.spec.overrides import Overrides
from orchestrator.protocol.cluster.attempts import LogChunks
from orchestrator.protocol.cluster.bundles import FilesRefreshed, RefreshPlan, VersionLoaded
from orchestrator.protocol.cluster.holds import JobHold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.previews import LoadPreview, PreviewLoaded
from orchestrator.protocol.cluster.remote_logs import RestoreLog, UploadLogs
from orchestrator.protocol.inquiries import DagInquiry, DeadlineTime, Finding, NextRuns
from orchestrator.protocol.listeners import AssetNews, StateChange

# The tags of the bodies, which are stored.
JobKind = Literal[
    "load",
    "refresh",
    "callbacks",
    "listeners",
    "assets",
    "overrides",
    "plan",
    "plan_again",
    "inquire",
    "deadline",
    "upload_logs",
    "restore_log",
    "test_connection",
    "preview",
]


class LoadVersion(Struct, frozen=True, tag="load", omit_defaults=True):
    """Load a version of a bundle that was submitted, rolled back to, or is to be reloaded."""

    version_id: int
    keep_going: bool = False  # the files that load are taken, whatever becomes of the others
    for_variables: bool = False  # a reload of only the files whose Variables have changed


class Refresh(Struct, frozen=True, tag="refresh"):
    """Load again the files whose runs wait for that; if `periodic`, all that read the outside.

    It covers the DAGs of one queue, whose workers may see folders and networks that others do not.
    """

    bundle_id: int
    queue: str | None
    periodic: bool = False
    dag_id: str | None = None  # one whose file is to be loaded in any case
    kept_in: int | None = None  # if it is for the DAGs that stay on this earlier version


class RunCallbacks(Struct, frozen=True, tag="callbacks"):
    """Run a DAG's callbacks, or those that an attempt could not run since it died."""

    run_pk: int
    dag_version_id: int
    run: RunInfo
    reason: str
    task: TaskInfo | None = None  # None for the DAG's own callbacks
    instance_id: int | None = None
    missed_sla: tuple[str, ...] = ()
    deadline: MissedDeadline | None = None


class CallListeners(RunCallbacks, frozen=True, tag="listeners"):
    """Tell listeners of changes in a run. Those of one run are told in order."""

    changes: tuple[StateChange, ...] = ()


class TellOfAssets(Struct, frozen=True, tag="assets"):
    """Tell the listeners that a DAG's code has of assets."""

    dag_id: str
    dag_version_id: int
    news: AssetNews


class DecideOverrides(RunCallbacks, frozen=True, tag="overrides"):
    """Decide on the settings of the next try of a run's tasks. The ready ones are first."""

    tasks: dict[int, TaskInfo] = {}  # by the id of the instance


class Inquire(Struct, frozen=True, tag="inquire"):
    """Put an inquiry to a DAG's code, for someone who waits for the finding under `key`."""

    dag_id: str
    dag_version_id: int
    inquiry: DagInquiry
    key: str


class PlanRuns(Struct, frozen=True, tag="plan"):
    """Have a custom timetable plan its DAG's next runs."""

    dag_id: str
    dag_version_id: int
    inquiry: NextRuns


class PlanAgain(PlanRuns, frozen=True, tag="plan_again"):
    """The same for one that has failed. As a kind of its own, it holds up no sound one."""


class SetDeadline(Struct, frozen=True, tag="deadline"):
    """Work out a deadline of a run that takes user code or a Variable."""

    dag_id: str
    dag_version_id: int
    inquiry: DeadlineTime
    run_pk: int


class Environment(Struct, frozen=True):
    """The packages of a bundle, by way of any DAG in it, or else those of the worker itself."""

    team: str  # whose workers are to be used. Empty for the shared ones
    bundle: str | None = None
    dag_version_id: int | None = None


class CheckConnection(Struct, frozen=True, tag="test_connection"):
    """Test a connection in the first of these environments. If that has no hook, the next is tried.

    Its process finds the connection under the id `key`, as someone finds the verdict.
    """

    key: str
    sealed: str
    environments: tuple[Environment, ...]
    seconds: float
    queue: str | None


# Those that run the code of one DAG.
DagJob = (
    RunCallbacks
    | CallListeners
    | TellOfAssets
    | DecideOverrides
    | Inquire
    | PlanRuns
    | PlanAgain
    | SetDeadline
    | UploadLogs
    | RestoreLog
)
JobBody = LoadVersion | LoadPreview | Refresh | CheckConnection | DagJob


class ClaimedJob(NamedTuple):
    """A worker's hold on a background job, with what the job is to do."""

    id: int
    kind: JobKind
    claim: str
    tries: int
    refusals: int
    queue: str | None
    body: str  # left as JSON, so that a job whose body is unreadable can still be given up

    @property
    def hold(self) -> JobHold:
        return JobHold(self.id, self.claim)

    def decode(self) -> JobBody:
        body: JobBody = msgspec.json.decode(self.body, type=JobBody)
        return body


class CallbacksLogged(Struct, frozen=True, tag=True):
    """The result of a task's `RunCallbacks` job: more for the log of that task."""

    chunks: LogChunks


class OverridesDecided(Struct, frozen=True, tag=True):
    """The result of `DecideOverrides`. An instance that it lacks keeps its task's settings."""

    by_id: dict[int, Overrides] = {}


class Postponed(Struct, frozen=True, tag=True):
    """The result of a job that is to be tried again later."""

    seconds: float


JobResult = (
    VersionLoaded
    | PreviewLoaded
    | FilesRefreshed
    | CallbacksLogged
    | OverridesDecided
    | Postponed
    | Finding
    | None
)


class ClaimJob(Request[ClaimedJob | None], frozen=True):
    """Take the oldest free job of any of these kinds."""

    kinds: tuple[JobKind, ...]
    queues: tuple[str, ...]
    claim: str
    but_not: list[int]  # the ids of jobs that this worker has refused
    # Of these kinds it takes only the job of a bundle for which it is running none of that kind.
    crowded: tuple[JobKind, ...] = ()


class PlanRefresh(Request[RefreshPlan], frozen=True):
    """Ask which files a `Refresh` job has to load again."""

    hold: JobHold


class FinishJob(Request[None], frozen=True):
    """Delete a job and store its result, unless another worker has been given it meanwhile."""

    hold: JobHold
    result: JobResult


class GiveBackJob(Request[None], frozen=True):
    """Free a job for any worker, if it is still held. A refusal costs the job no try."""

    hold: JobHold
    refused: bool = False


class IsLastResort(Request[bool], frozen=True):
    """Whether as many workers have refused a job as there are others who could take it."""

    hold: JobHold
