"""A worker's requests about one attempt of a task: claim it, log for it, report its outcome."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, field

from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.protocol.cluster.interface import Request, new_receipt
from orchestrator.protocol.deferral import Resumption
from orchestrator.protocol.notices import Outcome, Rendered, Usage

LOG_CHUNK_BYTES = 256 * 1024

LogChunks = dict[int, bytes]  # by position among all that one writer has written


class MaskedValue(NamedTuple):
    """Goes with a value that holds secrets: what people are shown, and what readers must hide."""

    shown: str
    secrets: list[str]


class Claim(NamedTuple):
    """A worker's hold on a task instance. A write that names it lands only while it holds."""

    instance_id: int
    claim: str
    run_pk: int
    task: TaskInfo
    reschedules: int
    carried: str | None
    message_id: str | None
    queued_at: datetime
    now: datetime
    run_revision: int
    has_handover: bool = False  # which `ReadHandover` fetches

    @property
    def starts_over(self) -> bool:
        """Whether an earlier process may have left XComs that no longer count."""
        return not self.has_handover and (self.task.tries > 1 or self.reschedules > 0)

    @property
    def hold(self) -> AttemptHold:
        return AttemptHold(self.instance_id, self.task.tries, self.claim)


class Handover(Struct, frozen=True):
    """What a trigger leaves for its task to resume with, or a suspended task for itself.

    It is also stored, as encrypted JSON.
    """

    resumption: Resumption | None
    secrets: list[str]
    carried: str | None = None


class RunRecord(Struct, frozen=True):
    """What a worker needs to know of a run. While tasks run, it changes only with its revision."""

    pk: int
    revision: int
    dag_version_id: int
    info: RunInfo
    secrets: list[str]  # in its conf


class ClaimAttempt(Request[Claim | None], frozen=True):
    """Take the task that a message offers.

    None if the message is stale or doubled, the run is paused, or the task is for other workers.
    """

    instance_id: int
    token: str
    claim: str  # unique to this delivery
    worker_name: str
    message_id: str | None = None


class GetRun(Request[RunRecord | None], frozen=True):
    """None if the run has been deleted."""

    pk: int


class ClearXComs(Request[None], frozen=True):
    """Delete the XComs that an earlier try or poke of the task has left."""

    hold: AttemptHold
    receipt: str = field(default_factory=new_receipt)


class ReadHandover(Request[Handover], frozen=True):
    """Decrypt a claim's handover. Raises BadInput if the cluster lacks the key."""

    hold: AttemptHold


class AppendLog(Request[None], frozen=True):
    """Store more of a try's log. A chunk that is stored already is left as it is."""

    hold: AttemptHold
    chunks: LogChunks


class SetRendered(Request[None], frozen=True):
    """Store the rendered template fields of an attempt that still runs."""

    hold: AttemptHold
    rendered: Rendered


class ReportOutcome(Request[bool], frozen=True, kw_only=True):
    """Store how an attempt ended. False if its task has been cleared, marked or given up."""

    hold: AttemptHold
    outcome: Outcome
    died: bool  # so a job has to run its callbacks
    release: bool  # False keeps the claim, and with it the slot, while its callbacks run
    cut_short: bool  # the worker stopped its process
    rendered: Rendered | None
    masked_xcoms: dict[str, MaskedValue | None]  # by key
    secrets: list[str]  # what its log hid, which its trigger and its next poke must hide too
    log: LogChunks  # the rest of it
    usage: Usage | None = None  # None if no process was measured


class ReleaseClaim(Request[None], frozen=True):
    """Free the slot of an attempt that has reported, now that its processes are gone."""

    hold: AttemptHold
    cut_short: bool
    usage: Usage | None = None  # its peak, and the CPU time that no report has stored


class GiveBackClaim(Request[None], frozen=True):
    """Undo a claim whose process never started, at no cost in tries."""

    hold: AttemptHold
