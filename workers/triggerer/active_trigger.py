"""One trigger that this worker holds, from its claim until it has ended or is given back."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any

from orchestrator.core import limits
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.cluster.attempts import Handover
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.triggers import (
    AppendTriggerLogs,
    FinishTrigger,
    GiveBackTriggers,
    TriggerClaim,
    TriggerContents,
    WatcherClaim,
)
from orchestrator.protocol.deferral import Fired, Firing, Resumption, TriggerStart, WatcherStart
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.log_masking import Masker, is_in_json
from orchestrator.supervision.task_log import TaskLog


class StopReason(Enum):
    """Why a trigger is stopped before it has fired."""

    UNWANTED = auto()  # its task was cleared, marked or cancelled, or no DAG needs the watcher
    TIMED_OUT = auto()
    MOVING = auto()  # another worker is to run it


class HeldTrigger(ABC):
    """What a `TriggerProcess` runs: the trigger of a deferred task, or an asset's watcher."""

    def __init__(self, claim: TriggerClaim | WatcherClaim, name: str, dialect: Dialect) -> None:
        self.key, self.name = claim.key, name
        self.team, self.dag_version_id = claim.team, claim.dag_version_id
        # Those that are alike in this can share a process.
        self.kind = (type(self), claim.version_id, claim.team, dialect)
        self.stop_reason: StopReason | None = None
        self.crashes_alone = 0
        self.ended = threading.Event()
        self._deadline: float | None = None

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

    @abstractmethod
    def order(self) -> TriggerStart | WatcherStart:
        """The message that has a process start it."""

    @abstractmethod
    def write(self, text: str) -> None:
        """Add to its log."""

    @staticmethod
    @abstractmethod
    def store_logs(cluster: ClusterClient, held: Sequence[Any]) -> None:
        """Store the logs of several of this class. Raises Unreachable."""

    @abstractmethod
    def finish(self, fired: Fired | None, secrets: Iterable[str] = ()) -> None:
        """Store how it ended, now that its code no longer runs, or free it for another worker.

        `secrets` are those that its process has been given.
        """


class ActiveTrigger(HeldTrigger):
    """Keeps the log and the deadline of a task's trigger, and tells the cluster how it ended."""

    def __init__(
        self,
        cluster: ClusterClient,
        worker: WorkerIdentity,
        claim: TriggerClaim,
        contents: TriggerContents,
    ) -> None:
        super().__init__(claim, contents.deferral.name, contents.deferral.dialect)
        self._cluster, self.claim = cluster, claim
        self.deferral, self._secrets = contents.deferral, contents.secrets
        self._masker = Masker()
        self._masker.add(contents.secrets)
        self.log = TaskLog(self._masker)
        self.log.note(f"{worker.name} runs the trigger")
        left = claim.seconds_left
        self._deadline = None if left is None else time.monotonic() + left
        self.stop_reason = None if claim.wanted else StopReason.UNWANTED

    def order(self) -> TriggerStart:
        claim = self.claim
        return TriggerStart(claim.id, self.deferral, claim.dag_id, claim.run_id, claim.task)

    def write(self, text: str) -> None:
        self.log.write(text.encode(errors="backslashreplace"))

    @staticmethod
    def store_logs(cluster: ClusterClient, held: Sequence["ActiveTrigger"]) -> None:
        cluster.call_once(AppendTriggerLogs([(each.key, each.log.unstored()) for each in held]))
        for trigger in held:
            trigger.log.mark_stored()

    def finish(self, fired: Fired | None, secrets: Iterable[str] = ()) -> None:
        if fired:  # the resumed task has to hide those that are in the event
            inside = (secret for secret in secrets if is_in_json(secret, fired.value))
            self._secrets = sorted({*self._secrets, *inside})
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
