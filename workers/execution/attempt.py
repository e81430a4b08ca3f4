"""Running one attempt of a task on a worker: claim it, start its process, and see it to its end."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import Forbidden, OrchestratorError
from orchestrator.core.states import Ending
from orchestrator.process.outages import OUTAGE_RETRY_SECONDS
from orchestrator.protocol.cluster.attempts import Claim, ClaimAttempt, GiveBackClaim
from orchestrator.protocol.cluster.remote_logs import KeepLogRemotely
from orchestrator.protocol.jobs import Mode
from orchestrator.protocol.notices import Notice, Outcome
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.supervision.attempt_reporter import AttemptReporter
from workers.context import WorkerContext
from workers.execution.active_attempts import ActiveAttempt
from workers.execution.process_start import note_start_failure, start_process
from workers.health import CannotStart
from workers.lease import Lease
from workers.sandbox.supervisor import NeverStarted, supervise
from workers.sandbox.usage_meter import UsageMeter


class AttemptResult(NamedTuple):
    """What became of a message."""

    ending: Ending | None  # None if nothing ran, or what ran no longer counted
    reason: str | None = None
    cannot_start: bool = False  # it was given back, since this worker has a problem


def run_attempt(
    context: WorkerContext,
    lease: Lease,
    active: ActiveAttempt,
    request: ClaimAttempt,
    *,
    mode: Mode = Mode.RUN,
) -> AttemptResult:
    if (term := lease.term(wait=OUTAGE_RETRY_SECONDS)) is None:
        return AttemptResult(None, "the worker has no lease")
    if (claim := context.cluster.call(request)) is None:
        return AttemptResult(None, "a duplicate or stale message")
    active.is_claimed = True
    return _ClaimedAttempt(context, active, claim, lambda: lease.term() != term).run(mode)


class _ClaimedAttempt:
    """The `ProcessHandler` of an attempt's process."""

    def __init__(
        self,
        context: WorkerContext,
        active: ActiveAttempt,
        claim: Claim,
        lease_has_lapsed: Callable[[], bool],
    ) -> None:
        self._context, self._active, self._claim = context, active, claim
        self._lease_has_lapsed = lease_has_lapsed
        self._meter = UsageMeter()
        self._reporter = AttemptReporter(context.cluster, claim, self._meter.total)

    def run(self, mode: Mode) -> AttemptResult:
        context, task = self._context, self._claim.task
        version = self._reporter.run.dag_version_id
        try:
            if context.has_remote_logs and mode is Mode.RUN:
                context.cluster.call(KeepLogRemotely(self._claim.hold))
                self._reporter.log.raise_cap(limits.REMOTE_LOG_BYTES)
            handover = self._reporter.read_handover()
            file = context.provisioner.file_of(version)
            source, process = start_process(context, version)
        except (OrchestratorError, OSError) as error:
            return self._not_started(error)
        self._active.attach(process)
        if self._lease_has_lapsed() or self._active.stop_reason:
            process.close()
            return self._give_back()
        job = replace(
            self._reporter.job(source, handover),
            pinned=file.pins.get(task.task_id),
            has_plugins=file.has_plugins,
            mode=mode,
        )
        try:
            ending = supervise(
                context.sandbox, process, job, self, self._meter, context.task_memory
            )
        except NeverStarted as error:
            return self._not_started(note_start_failure(context, version, error))
        if self._lease_has_lapsed():
            ending = f"worker lost: {task.worker} could not renew its lease, and killed it"
        return self._finish(self._active.stop_reason or ending)

    def on_output(self, data: bytes) -> None:
        self._reporter.log.write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._reporter.requests.answer(question)

    def on_notice(self, notice: Notice) -> None:
        is_failure = isinstance(notice, Outcome) and notice.ending is not Ending.SUCCESS
        if is_failure and self._active.stop_reason:
            return  # it failed because we stopped it, and our reason is the better one
        self._reporter.take(notice)
        if self._reporter.counts is False:  # so its callbacks must not run
            self._active.kill()

    def on_tick(self) -> None:
        self._reporter.store_progress()

    def _not_started(self, error: Exception) -> AttemptResult:
        if isinstance(error, CannotStart | Forbidden) or self._lease_has_lapsed():
            return self._give_back()._replace(cannot_start=isinstance(error, CannotStart))
        return self._finish(f"{self._claim.task.worker} could not start it: {error}")

    def _finish(self, fallback_reason: str) -> AttemptResult:
        cut_short = bool(self._active.stop_reason) or self._lease_has_lapsed()
        outcome = self._reporter.finish(fallback_reason, cut_short=cut_short)
        return AttemptResult(outcome.ending if self._reporter.counts else None, outcome.reason)

    def _give_back(self) -> AttemptResult:
        self._context.cluster.call(GiveBackClaim(self._claim.hold))
        return AttemptResult(None, "it was given back before it started")
