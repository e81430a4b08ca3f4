"""One trigger that this worker holds, from its claim until it has ended or is given back."""

import threading
import time
from collections.abc import Iterable
from enum import Enum, auto

from orchestrator.core import limits
from orchestrator.protocol.cluster.attempts import Handover
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.triggers import (
    AppendTriggerLogs,
    FinishTrigger,
    GiveBackTriggers,
    TriggerClaim,
    TriggerContents,
)
from orchestrator.protocol.deferral import Fired, Firing, Resumption
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.log_masking import Masker, is_in_json
from orchestrator.supervision.task_log import TaskLog


class StopReason(Enum):
    """Why a trigger is stopped before it has fired."""

    UNWANTED = auto()  # its task was cleared, marked or cancelled
    TIMED_OUT = auto()
    MOVING = auto()  # another worker is to run it


class ActiveTrigger:
    """Keeps a trigger's log and deadline, and tells the cluster how it ended."""

    def __init__(
        self,
        cluster: ClusterClient,
        worker: WorkerIdentity,
        claim: TriggerClaim,
        contents: TriggerContents,
    ) -> None:
        self._cluster, self.claim = cluster, claim
        self.deferral, self._secrets = contents.deferral, contents.secrets
        self._masker = Masker()
        self._masker.add(contents.secrets)
        self.log = TaskLog(self._masker)
        self.log.note(f"{worker.name} runs the trigger")
        left = claim.seconds_left
        self._deadline = None if left is None else time.monotonic() + left
        self.stop_reason: StopReason | None = None if claim.wanted else StopReason.UNWANTED
        self.crashes_alone = 0
        self.ended = threading.Event()

    def stop(self, reason: StopReason) -> None:
        """Ask its `TriggerProcess` to stop it. Any thread may."""
        self.stop_reason = self.stop_reason or reason

    def check_deadline(self) -> None:
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self.stop(StopReason.TIMED_OUT)

    @property
    def grace_seconds(self) -> float:
        """How long it may take to stop."""
        calls_on_kill = self.stop_reason is StopReason.UNWANTED
        return limits.TRIGGER_KILL_SECONDS if calls_on_kill else limits.KILL_GRACE_SECONDS

    def note_secrets_in(self, fired: Fired, known: Iterable[str]) -> None:
        """Have the resumed task hide those of the known secrets that are in the event."""
        inside = (secret for secret in known if is_in_json(secret, fired.value))
        self._secrets = sorted({*self._secrets, *inside})

    def finish(self, fired: Fired | None) -> None:
        """Store how it ended, now that its code no longer runs, or free it for another worker."""
        if self.stop_reason is StopReason.TIMED_OUT and not fired:
            fired = Fired(Firing.TIMEOUT, f"{self.deferral.name} did not fire in time.")
        elif fired and fired.kind is Firing.ERROR:
            fired = Fired(fired.kind, self._masker.hide(fired.value))
        if self.stop_reason is StopReason.UNWANTED:
            self.log.note("the trigger was stopped")
        self.log.close()
        try:
            rest_of_log = AppendTriggerLogs([(self.claim.key, self.log.unstored())])
            self._cluster.call(self._last_request(fired), preceded_by=[rest_of_log])
        finally:
            self.ended.set()

    def _last_request(self, fired: Fired | None) -> Request[None]:
        if fired:
            resumption = Resumption(self.deferral.method, self.deferral.kwargs, fired)
            return FinishTrigger(self.claim.key, Handover(resumption, self._secrets))
        if self.stop_reason is StopReason.UNWANTED:
            return FinishTrigger(self.claim.key, None)
        return GiveBackTriggers([self.claim.key])
