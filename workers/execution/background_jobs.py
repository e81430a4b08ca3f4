"""Running background jobs: loading and refreshing bundles, callbacks, and inquiries.

Each kind has room of its own, so that no job waits for a task's slot or for another kind.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import get_args

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.protocol.cluster.background_jobs import (
    CheckConnection,
    ClaimedJob,
    ClaimJob,
    DecideOverrides,
    FinishJob,
    GiveBackJob,
    IsLastResort,
    JobKind,
    JobResult,
    LoadVersion,
    OverridesDecided,
    PlanRefresh,
    Refresh,
    RunCallbacks,
    TellOfAssets,
)
from orchestrator.protocol.cluster.bundles import FilesRefreshed, VersionLoaded
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.protocol.cluster.previews import LoadPreview, PreviewLoaded
from orchestrator.protocol.cluster.remote_logs import RestoreLog, UploadLogs
from orchestrator.protocol.inquiries import Finding
from workers.context import WorkerContext
from workers.execution import remote_logs
from workers.execution.active_attempts import ActiveAttempts
from workers.execution.asset_news import tell_of_assets
from workers.execution.callbacks import run_callbacks
from workers.execution.connection_tests import check_connection
from workers.execution.inquiries import find_out
from workers.execution.overrides import decide_overrides
from workers.health import CannotStart, CodeVersion
from workers.lease import Lease
from workers.loading.bundle_versions import load_version, refresh_files
from workers.previews.previewing import load_preview

log = logging.getLogger(__name__)

_MOST_PER_KIND = 2
# Beyond that, a bundle that has none of these running gets one, so it waits for no other's code.
_KINDS_BY_BUNDLE = ("callbacks", "listeners", "assets", "overrides", "deadline", "inquire")
_MOST_BY_BUNDLE = 16
# A timetable that takes longer may be hanging, so others are planned beside it.
_SLOW_PLAN_SECONDS = 1.0
_MOST_PLANS = 8
_MOST_TRIES = 3
_TOO_MANY_TRIES = f"{_MOST_TRIES} workers failed while loading it."


class JobRunner:
    """Claims free jobs whenever it is woken, and runs them."""

    def __init__(
        self, context: WorkerContext, identity: Callable[[], WorkerIdentity], lease: Lease
    ) -> None:
        self._context, self._identity, self._lease = context, identity, lease
        self.active = ActiveAttempts()
        self._refused: dict[int, CodeVersion] = {}  # by job id
        left_to_others = () if context.has_remote_logs else ("upload_logs", "restore_log")
        self._kinds = [kind for kind in get_args(JobKind) if kind not in left_to_others]
        self._running: dict[str, tuple[JobKind, float]] = {}  # by claim, with when it began
        self._wakeup = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._serve, name="jobs", daemon=True).start()

    def wake(self) -> None:
        self._wakeup.set()

    def _serve(self) -> None:
        while True:
            self._wakeup.wait(_SLOW_PLAN_SECONDS if self._starts_of("plan") else None)
            self._wakeup.clear()
            with _errors_logged():
                while self._start_next():
                    pass

    def _start_next(self) -> bool:
        """Start one job on a thread of its own. Return False if there was none to take."""
        kinds = tuple(filter(self._has_room_for, self._kinds))
        crowded = tuple(k for k in self._kinds if k not in kinds and self._has_room_by_bundle(k))
        with ExitStack() as held:
            active = held.enter_context(self.active.new())
            if not (kinds or crowded) or active is None or (term := self._lease.term()) is None:
                return False
            queues, refused = self._identity().queues, self._still_refused()
            job = self._context.cluster.call(
                ClaimJob(kinds, queues, active.claim, refused, crowded)
            )
            if job is None:
                return False
            self._running[job.claim] = job.kind, time.monotonic()
            held.callback(self._running.pop, job.claim)
            handed = held.pop_all()
            try:
                threading.Thread(target=self._run, args=(job, term, handed), daemon=True).start()
            except RuntimeError:  # no thread to be had; a beat gives back what is not listed
                handed.close()
                raise
            return True

    def _starts_of(self, kind: JobKind) -> list[float]:
        return [began for each, began in self._running.copy().values() if each == kind]

    def _has_room_for(self, kind: JobKind) -> bool:
        starts = self._starts_of(kind)
        if kind == "plan" and len(starts) < _MOST_PLANS:
            starts = [began for began in starts if began > time.monotonic() - _SLOW_PLAN_SECONDS]
        return len(starts) < _MOST_PER_KIND

    def _has_room_by_bundle(self, kind: JobKind) -> bool:
        return kind in _KINDS_BY_BUNDLE and len(self._starts_of(kind)) < _MOST_BY_BUNDLE

    def _run(self, job: ClaimedJob, term: int, held: ExitStack) -> None:
        cluster, is_refused = self._context.cluster, False
        with held, _errors_logged():
            try:
                result = self._perform(job)
                if self._lease.term() == term:  # else our own guard may have cut it short
                    cluster.call(FinishJob(job.hold, result))
            except CannotStart as error:
                self._refused[job.id], is_refused = error.code, True
            finally:
                cluster.call(GiveBackJob(job.hold, is_refused))
        self.wake()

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
            case LoadVersion():
                return load_version(context, body, is_last_resort)
            case LoadPreview():
                return PreviewLoaded(fault=_TOO_MANY_TRIES) if gives_up else load_preview(context)
            case Refresh():
                plan = context.cluster.call(PlanRefresh(job.hold))
                if gives_up:
                    return FilesRefreshed(plan, failure=_TOO_MANY_TRIES)
                return refresh_files(context, plan, is_last_resort)
            case TellOfAssets():
                tell_of_assets(context, body)
                return None
            case DecideOverrides() if gives_up:
                return OverridesDecided()
            case DecideOverrides():
                return decide_overrides(context, body, job.refusals)
            case RunCallbacks():  # after `DecideOverrides`, which is a subclass
                return run_callbacks(context, body, job.refusals)
            case CheckConnection() if gives_up:
                return Finding(fault=f"{_MOST_TRIES} workers failed while testing it.")
            case CheckConnection():
                return check_connection(context, body, is_last_resort)
            case _ if gives_up:
                return Finding(is_cut=True, fault=_TOO_MANY_TRIES)
            case UploadLogs():
                return remote_logs.upload(context, job.hold, body)
            case RestoreLog():
                return remote_logs.restore(context, job.hold, body)
            case _:
                return find_out(context, body.dag_id, body.dag_version_id, body.inquiry)


@contextmanager
def _errors_logged() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_unexpected = not isinstance(error, OrchestratorError)
        log.error("A job failed: %s", error, exc_info=is_unexpected)
