"""A worker's requests about the triggers that deferred tasks wait for, or that watch assets."""

from typing import NamedTuple

from msgspec import Struct, field

from orchestrator.core.records import TaskInfo
from orchestrator.protocol.cluster.attempts import Handover, LogChunks
from orchestrator.protocol.cluster.interface import Request, new_receipt
from orchestrator.protocol.deferral import Deferral

TRIGGERS_PER_CLAIM = 500
WATCHER_LOG_CHARS = 16_000  # of which the last are kept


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


class WatcherClaim(Struct, frozen=True):
    """A watcher that a worker has claimed. Its trigger is found by loading its DAG's file."""

    key: TriggerKey
    dag_id: str
    asset_uri: str
    name: str
    dag_version_id: int
    version_id: int
    team: str


class ClaimWatchers(Request[list[WatcherClaim]], frozen=True):
    """Take the free watchers of the worker's queues."""

    queues: tuple[str, ...]
    claim: str
    but_not_of: list[int]  # the DAG versions that this worker cannot start


class ListWatchers(Request[list[tuple[TriggerKey, bool]]], frozen=True):
    """List a worker's watchers, each with whether it is still wanted."""


class GetWatchedAssets(Request[dict[str, str]], frozen=True):
    """Get, by URI, the names of the assets that a watcher updates."""

    watcher: TriggerKey


class ReportWatcherEvent(Request[None], frozen=True):
    """Update a watcher's assets. Raises Forbidden unless it is still held."""

    watcher: TriggerKey
    extra: str
    secrets: list[str]  # in the extra
    receipt: str = field(default_factory=new_receipt)


class SetWatcherLogs(Request[None], frozen=True):
    """Store the end of the output of those of the watchers that are still held."""

    logs: list[tuple[TriggerKey, str]]


class ReleaseWatcher(Request[None], frozen=True):
    """Free a watcher. After an error it is not run again at once."""

    watcher: TriggerKey
    error: str | None = None
