"""Claiming deferred tasks' triggers and assets' watchers, which need no slot, and running each."""

import logging
import secrets
import threading
import time
from collections.abc import Callable

from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.scheduling.worker_health import BEATS_PER_LEASE
from orchestrator.protocol.cluster.attempts import Handover
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.protocol.cluster.triggers import (
    TRIGGERS_PER_CLAIM,
    ClaimedTrigger,
    ClaimTriggers,
    ClaimWatchers,
    FinishTrigger,
    GiveBackTriggers,
    ListTriggers,
    ListWatchers,
    ReleaseWatcher,
    TriggerKey,
)
from orchestrator.protocol.deferral import Fired, Firing, Resumption
from workers.context import WorkerContext
from workers.lease import Lease
from workers.triggerer.active_trigger import ActiveTrigger, HeldTrigger, StopReason
from workers.triggerer.active_watcher import ActiveWatcher
from workers.triggerer.trigger_process import TriggerProcess

log = logging.getLogger(__name__)

# Clearing, marking and cancelling wake the worker, but a wake-up may be lost.
_RECHECK_SECONDS = DEFAULT_LEASE_SECONDS / BEATS_PER_LEASE


class Triggerer:
    """The thread that claims free triggers, and stops those that are no longer wanted."""

    def __init__(
        self, context: WorkerContext, identity: Callable[[], WorkerIdentity], lease: Lease
    ) -> None:
        self._context, self._identity, self._lease = context, identity, lease
        self._triggers: dict[TriggerKey, HeldTrigger] = {}
        self._processes: dict[object, TriggerProcess] = {}  # those that take new triggers
        self._wakeup = threading.Event()
        self._needs_recheck = False
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="triggers", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Look for triggers that nobody holds."""
        self._wakeup.set()

    def recheck(self) -> None:
        """Ask which triggers are still wanted, since a task may have stopped waiting."""
        if self._triggers:
            self._needs_recheck = True
            self._wakeup.set()

    def expect_some(self) -> None:
        """Take in that this worker holds triggers, which a late request may have claimed."""
        if not self._triggers:
            self._needs_recheck = True
            self._wakeup.set()

    def close(self) -> None:
        """Hand all triggers over to other workers."""
        self._closed = True
        self._wakeup.set()

    def wait_until_empty(self, seconds: float) -> bool:
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        recheck_at = 0.0
        while not self._closed:
            self._wakeup.wait(_RECHECK_SECONDS if self._triggers or self._needs_recheck else None)
            self._wakeup.clear()
            self._log_failure(self._claim_all)
            if self._needs_recheck or (self._triggers and time.monotonic() >= recheck_at):
                self._needs_recheck, recheck_at = False, time.monotonic() + _RECHECK_SECONDS
                self._log_failure(self._compare_with_cluster)
        if self._triggers:
            self._log_failure(self._compare_with_cluster)
        for trigger in self._triggers.values():
            trigger.stop(StopReason.MOVING)
        for trigger in self._triggers.values():
            trigger.ended.wait()

    def _log_failure(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._needs_recheck = True
            is_unexpected = not isinstance(error, OrchestratorError)
            log.error("Looking after triggers failed: %s", error, exc_info=is_unexpected)

    def _claim_all(self) -> None:
        while not self._closed and (term := self._lease.term()) is not None:
            problems = self._context.problems.current()
            barred = [each.dag_version_id for each in problems if each.dag_version_id]
            request = ClaimTriggers(self._identity().queues, secrets.token_hex(8), barred)
            batch = self._context.cluster.call(request)
            for claimed in batch:
                self._start(claimed, term)
            if len(batch) < TRIGGERS_PER_CLAIM:
                self._claim_watchers(barred, term)
                return

    def _claim_watchers(self, barred: list[int], term: int) -> None:
        cluster, worker = self._context.cluster, self._identity()
        for claim in cluster.call(ClaimWatchers(worker.queues, secrets.token_hex(8), barred)):
            file = self._context.provisioner.file_of(claim.dag_version_id)
            self._run(ActiveWatcher(cluster, worker.name, claim, file), term)

    def _start(self, claimed: ClaimedTrigger, term: int) -> None:
        cluster, claim, contents = self._context.cluster, claimed.claim, claimed.contents
        if isinstance(contents, str):
            failure = Resumption("", "", Fired(Firing.ERROR, contents))
            cluster.call_once(FinishTrigger(claim.key, Handover(failure, [])))
            return
        self._run(ActiveTrigger(cluster, self._identity(), claim, contents), term)

    def _run(self, held: HeldTrigger, term: int) -> None:
        self._triggers[held.key], key = held, (held.kind, term)
        if not (key in self._processes and self._processes[key].offer(held)):
            self._processes[key] = TriggerProcess(self._context, self._lease, term, [held])

    def _compare_with_cluster(self) -> None:
        self._triggers = {key: t for key, t in self._triggers.items() if not t.ended.is_set()}
        self._processes = {key: each for key, each in self._processes.items() if each.is_open}
        call = self._context.cluster.call_once
        triggers, watchers = dict(call(ListTriggers())), dict(call(ListWatchers()))
        if forgotten := triggers.keys() - self._triggers.keys():
            call(GiveBackTriggers(sorted(forgotten)))
        for key in watchers.keys() - self._triggers.keys():
            call(ReleaseWatcher(key))
        stored = triggers | watchers  # no two requests have one claim, so their keys differ
        for key, trigger in self._triggers.items():
            if not stored.get(key):
                trigger.stop(StopReason.UNWANTED if key in stored else StopReason.MOVING)
