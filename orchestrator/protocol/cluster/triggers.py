"""A worker's requests about the triggers that deferred tasks wait for."""

from msgspec import Struct

from orchestrator.core.records import TaskInfo
from orchestrator.protocol.cluster.attempts import Handover, LogChunks, LogWriter
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.deferral import Deferral

TRIGGERS_PER_CLAIM = 500


class TriggerClaim(Struct, frozen=True):
    """A worker's hold on a trigger. A write that names it lands only while it holds."""

    id: int
    claim: str
    instance_id: int
    token: str
    seconds_left: float | None  # when it was claimed
    wanted: bool
    dag_id: str
    run_id: str
    task: TaskInfo
    dag_version_id: int
    version_id: int

    @property
    def writer(self) -> LogWriter:
        return LogWriter(self.instance_id, self.task.tries, f"{self.claim}.{self.id}")


class TriggerContents(Struct, frozen=True):
    """What a trigger waits for. It is also stored, as encrypted JSON."""

    deferral: Deferral
    secrets: list[str]  # what the attempt's log hid, and the trigger's must hide too


class ClaimedTrigger(Struct, frozen=True):
    """A trigger that a worker has taken, with what it needs to start it."""

    claim: TriggerClaim
    contents: TriggerContents | str  # or why they cannot be decrypted


class ClaimTriggers(Request[list[ClaimedTrigger]], frozen=True):
    """Take the oldest free triggers of the worker's queues, up to `TRIGGERS_PER_CLAIM`."""

    worker: WorkerIdentity
    claim: str
    but_not_of: list[int]  # the DAG versions that this worker cannot start


class ListTriggers(Request[dict[int, bool]], frozen=True):
    """List the ids of a worker's triggers, each with whether its task still waits for it."""

    worker_id: str


class AppendTriggerLogs(Request[None], frozen=True):
    """Store output for those of the triggers that are still held."""

    logs: list[tuple[TriggerClaim, LogChunks]]


class FinishTrigger(Request[None], frozen=True):
    """Delete a trigger. With a handover, its task resumes."""

    trigger: TriggerClaim
    handover: Handover | None


class GiveBackTrigger(Request[None], frozen=True):
    """Free a trigger that has not fired, for any worker to run."""

    worker_id: str
    trigger: TriggerClaim


class AbandonTriggers(Request[None], frozen=True):
    """Free the triggers that are stored for a worker which no longer runs them."""

    worker_id: str
    ids: set[int]
