"""The worker itself, apart from how messages reach it: its parts, and how it starts and stops."""

import logging
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version

from orchestrator.core import limits
from orchestrator.core.errors import Forbidden, OrchestratorError, Unreachable
from orchestrator.core.states import Ending
from orchestrator.protocol.cluster.attempts import ClaimAttempt
from orchestrator.protocol.cluster.heartbeats import (
    BeatAnswer,
    WorkerIdentity,
    WorkerStatus,
    worker_id_suffix,
)
from orchestrator.protocol.cluster.interface import ClusterApi
from orchestrator.protocol.cluster.wire import TokenRefused
from orchestrator.protocol.jobs import Mode
from orchestrator.protocol.transport import JOBS, dismissal_of
from workers.context import WorkerContext
from workers.execution.active_attempts import ActiveAttempts
from workers.execution.attempt import AttemptResult, run_attempt
from workers.execution.background_jobs import JobRunner
from workers.heartbeat import Heartbeat
from workers.lease import Lease
from workers.sandbox.preloads import Preload
from workers.triggerer.triggerer import Triggerer

log = logging.getLogger(__name__)

_SIGN_OFF_SECONDS = 3.0
# A slot that has given a task back rests, or it would snatch every message from healthy workers.
_REST_SECONDS = 1.0


def new_identity(
    name: str, queues: Sequence[str], slots: int, lease: float, token_id: int = 0
) -> WorkerIdentity:
    worker_id = f"{name}:{secrets.token_hex(4)}{worker_id_suffix(token_id)}"
    host = socket.gethostname()
    return WorkerIdentity(
        worker_id, name, host, tuple(queues), slots, lease, version("orchestrator")
    )


class Worker:
    """Runs the attempts that it is handed, and finds background jobs and triggers by itself."""

    def __init__(self, context: WorkerContext, identity: WorkerIdentity, api: ClusterApi) -> None:
        self.context = context
        self.lease = Lease(identity.lease_seconds, context.sandbox.allow_until)
        self.draining = threading.Event()
        self._attempts = ActiveAttempts()
        self._jobs = JobRunner(context, lambda: self.identity, self.lease)
        self._triggerer = Triggerer(context, lambda: self.identity, self.lease)
        self._heartbeat: Heartbeat = Heartbeat(
            api,
            identity,
            self.lease,
            self._attempts,
            self._jobs.active,
            context.problems.current,
            on_answer=self._on_beat,
            on_dismissal=self.dismiss,
        )
        self._aborted = False
        self.dismissal: OrchestratorError | None = None  # why the cluster has sent it away
        context.problems.on_change = self._heartbeat.beat_now

    @property
    def identity(self) -> WorkerIdentity:
        return self._heartbeat.identity

    def start(self) -> None:
        self._jobs.start()
        self._triggerer.start()
        self._heartbeat.start()
        threading.Thread(target=self.context.sandbox.warm, args=(Preload(),), daemon=True).start()

    def run(
        self,
        instance_id: int,
        token: str,
        message_id: str | None = None,
        *,
        mode: Mode = Mode.RUN,
    ) -> AttemptResult:
        """Run the attempt that a message offers, on the caller's thread, to its end."""
        with self._attempts.new(message_id) as active:
            if active is None:
                return AttemptResult(None, "the worker is draining")
            request = ClaimAttempt(instance_id, token, active.claim, self.identity.name, message_id)
            try:
                result = run_attempt(self.context, self.lease, active, request, mode=mode)
            except (Forbidden, Unreachable) as error:  # the heartbeat or the lease ends its claim
                log.warning("An attempt was left unreported. %s", error)
                return AttemptResult(None, str(error))
        if result.ending is Ending.DEFERRED:
            self._triggerer.wake()
        elif result.cannot_start:
            self.draining.wait(_REST_SECONDS)
        return result

    def on_wakeup(self, name: str) -> None:
        """Act on a wake-up call, which is `JOBS` for all workers, or names one."""
        if name == JOBS:
            self._look_for_jobs()
        elif name == self.identity.id:
            self._heartbeat.beat_now()
            self._triggerer.recheck()
        elif name == dismissal_of(self.identity.id):
            self.dismiss(TokenRefused("The worker's token has expired or has been revoked."))

    def _on_beat(self, answer: BeatAnswer) -> None:
        if answer.has_free_jobs:
            self._look_for_jobs()
        if answer.has_triggers:
            self._triggerer.expect_some()
        if answer.should_drain:
            self.drain()

    def _look_for_jobs(self) -> None:
        self._jobs.wake()
        self._triggerer.wake()

    def set_consuming(self, consuming: bool) -> None:
        """Tell the cluster whether messages reach this worker."""
        status = WorkerStatus.CONSUMING if consuming else WorkerStatus.DISCONNECTED
        self._heartbeat.status = WorkerStatus.DRAINING if self.draining.is_set() else status
        self._heartbeat.beat_now()

    def add_queues(self, queues: Iterable[str]) -> None:
        self._serve({*self.identity.queues, *queues})

    def remove_queue(self, queue: str) -> None:
        self._serve(set(self.identity.queues) - {queue})

    def _serve(self, queues: set[str]) -> None:
        self._heartbeat.identity = self.identity._replace(queues=tuple(sorted(queues)))
        self._heartbeat.beat_now()

    def terminate(self, message_id: str, reason: str) -> None:
        """Stop the attempt that this message started."""
        for attempt in self._attempts.snapshot().values():
            if attempt.message_id == message_id:
                attempt.stop(reason)

    def drain(self) -> None:
        """Take nothing new. The lease is kept until `finish` returns."""
        if not self.draining.is_set():
            self._attempts.close()
            self._jobs.active.close()
            self._triggerer.close()
            self.draining.set()
            self.set_consuming(False)

    def abort(self, reason: str) -> None:
        """Take nothing new, and stop every attempt."""
        self.drain()
        self._aborted = True
        for attempt in self._attempts.snapshot().values():
            attempt.stop(reason)

    def dismiss(self, why: OrchestratorError) -> None:
        """End the lease, and with it all user code: nothing that it does could be stored."""
        self.dismissal = self.dismissal or why
        self.lease.end()
        self.abort(f"worker lost: {why}")

    def finish(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Wait for what runs, then sign off. Nothing is left running."""
        self.drain()
        parts = (self._attempts, self._jobs.active, self._triggerer)
        while not self._aborted and not all(part.wait_until_empty(0.1) for part in parts):
            meanwhile()
        self._attempts.wait_until_empty(limits.KILL_GRACE_SECONDS + _SIGN_OFF_SECONDS)
        self._triggerer.wait_until_empty(limits.KILL_GRACE_SECONDS)
        self.lease.end()
        self.context.sandbox.close()
        self._heartbeat.sign_off(_SIGN_OFF_SECONDS)
