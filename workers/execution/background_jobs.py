"""Running background jobs: loading and refreshing bundles, and callbacks.

Each kind has threads of its own, so that no job waits for a task's slot.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import get_args

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.protocol.cluster.background_jobs import (
    ClaimedJob,
    ClaimJob,
    FinishJob,
    GiveBackJob,
    IsLastResort,
    JobKind,
    JobResult,
    LoadVersion,
    PlanRefresh,
    Postponed,
    Refresh,
    RunCallbacks,
)
from orchestrator.protocol.cluster.bundles import FilesRefreshed, VersionLoaded
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from workers.context import WorkerContext
from workers.execution.active_attempts import ActiveAttempts
from workers.execution.callbacks import CallbackRunner
from workers.health import CannotStart, CodeVersion
from workers.lease import Lease
from workers.loading.bundle_versions import load_version, refresh_files

log = logging.getLogger(__name__)

_THREADS_PER_KIND = 2
_MOST_TRIES = 3
_TOO_MANY_TRIES = f"{_MOST_TRIES} workers failed while loading it."
_LONGEST_DELAY = 300.0
_MOST_POSTPONEMENTS = 300  # about a day


class JobRunner:
    """Claims free jobs whenever it is woken, and runs them."""

    def __init__(
        self, context: WorkerContext, identity: Callable[[], WorkerIdentity], lease: Lease
    ) -> None:
        self._context, self._identity, self._lease = context, identity, lease
        self.active = ActiveAttempts()
        self._refused: dict[int, CodeVersion] = {}  # by job id
        self._wakeups: list[threading.Event] = []

    def start(self) -> None:
        for kind in get_args(JobKind) * _THREADS_PER_KIND:
            self._wakeups.append(wakeup := threading.Event())
            threading.Thread(
                target=self._serve, args=(kind, wakeup), name="jobs", daemon=True
            ).start()

    def wake(self) -> None:
        for wakeup in self._wakeups:
            wakeup.set()

    def _serve(self, kind: JobKind, wakeup: threading.Event) -> None:
        while wakeup.wait():
            wakeup.clear()
            try:
                while self._run_next(kind):
                    pass
            except Exception as error:
                is_unexpected = not isinstance(error, OrchestratorError)
                log.error("A job failed: %s", error, exc_info=is_unexpected)

    def _run_next(self, kind: JobKind) -> bool:
        """Run one job. Return False if there was none to take."""
        cluster = self._context.cluster
        with self.active.new() as active:
            if active is None or (term := self._lease.term()) is None:
                return False
            job = cluster.call(
                ClaimJob(kind, self._identity().queues, active.claim, self._still_refused())
            )
            if job is None:
                return False
            is_refused = False
            try:
                result = self._perform(job)
                if self._lease.term() == term:  # else our own guard may have cut it short
                    cluster.call(FinishJob(job.hold, result))
            except CannotStart as error:
                self._refused[job.id], is_refused = error.code, True
            finally:
                cluster.call(GiveBackJob(job.hold, is_refused))
            return True

    def _still_refused(self) -> list[int]:
        """List the jobs that this worker has refused, for a problem that it still has."""
        for job_id, code in self._refused.copy().items():
            if code not in self._context.problems:
                self._refused.pop(job_id, None)
        return list(self._refused.copy())

    def _perform(self, job: ClaimedJob) -> JobResult:
        if job.tries > _MOST_TRIES + 1:  # even giving it up has failed
            return None
        context, gives_up = replace(self._context, job=job.hold), job.tries > _MOST_TRIES
        is_last_resort = partial(context.cluster.call, IsLastResort(job.hold))
        match body := job.decode():
            case LoadVersion() if gives_up:
                error = LoadError(".", None, _TOO_MANY_TRIES)
                return VersionLoaded(LoadReport(errors=(error,)))
            case LoadVersion(version_id):
                loaded = load_version(context, version_id, is_last_resort)
                return VersionLoaded(loaded.report, loaded.libraries, loaded.variables_read)
            case Refresh():
                plan = context.cluster.call(PlanRefresh(job.hold))
                if gives_up:
                    return FilesRefreshed(plan, failure=_TOO_MANY_TRIES)
                return refresh_files(context, plan, is_last_resort)
            case RunCallbacks():
                return self._run_callbacks(job, CallbackRunner(context, body))

    def _run_callbacks(self, job: ClaimedJob, callbacks: CallbackRunner) -> JobResult:
        can_wait = self._context.gives_work_back and job.refusals < _MOST_POSTPONEMENTS
        if callbacks.run() or not can_wait:
            return callbacks.deliver_output()
        # What keeps the file from loading is often the very thing that they would report.
        return Postponed(min(2.0 * 2 ** min(job.refusals, 16), _LONGEST_DELAY))
