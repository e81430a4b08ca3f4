"""A worker's requests about the triggers that deferred tasks wait for."""

from typing import NamedTuple

from msgspec import Struct

from orchestrator.core.records import TaskInfo
from orchestrator.protocol.cluster.attempts import Handover, LogChunks
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.deferral import Deferral

TRIGGERS_PER_CLAIM = 500


class TriggerKey(NamedTuple):
    """A worker's claim on a trigger. A write that names it lands only while it holds."""

    id: int
    claim: str


class TriggerClaim(Struct, frozen=True):
    """A trigger that a worker has claimed, and the task that waits for it."""

    id: int
    claim: str
    seconds_left: float | None  # when it was claimed
    wanted: bool
    dag_id: str
    run_id: str
    task: TaskInfo
    dag_version_id: int
    version_id: int
    team: str

    @property
    def key(self) -> TriggerKey:
        return TriggerKey(self.id, self.claim)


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

    queues: tuple[str, ...]
    claim: str
    but_not_of: list[int]  # the DAG versions that this worker cannot start


class ListTriggers(Request[list[tuple[TriggerKey, bool]]], frozen=True):
    """List a worker's triggers, each with whether its task still waits for it."""


class AppendTriggerLogs(Request[None], frozen=True):
    """Store output for those of the triggers that are still held."""

    logs: list[tuple[TriggerKey, LogChunks]]


class FinishTrigger(Request[None], frozen=True):
    """Delete a trigger. With a handover, its task resumes."""

    trigger: TriggerKey
    handover: Handover | None


class GiveBackTriggers(Request[None], frozen=True):
    """Free triggers that have not fired, for any worker to run."""

    triggers: list[TriggerKey]
