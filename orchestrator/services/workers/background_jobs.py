"""Handing out background jobs (loading, refreshing, callbacks), and storing their results."""

from datetime import timedelta

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.stored_plans import flaws_of_runs
from orchestrator.protocol.cluster.background_jobs import (
    CallbacksLogged,
    CheckConnection,
    ClaimedJob,
    ClaimJob,
    DecideOverrides,
    FinishJob,
    GiveBackJob,
    Inquire,
    IsLastResort,
    LoadVersion,
    OverridesDecided,
    PlanRuns,
    Postponed,
    Refresh,
    RunCallbacks,
    SetDeadline,
)
from orchestrator.protocol.cluster.bundles import FilesRefreshed, VersionLoaded
from orchestrator.protocol.cluster.previews import LoadPreview, PreviewLoaded
from orchestrator.protocol.cluster.remote_logs import RestoreLog, UploadLogs
from orchestrator.protocol.inquiries import Finding
from orchestrator.services.bundles import activation
from orchestrator.services.dags import planning
from orchestrator.services.runs import deadline_alerts
from orchestrator.services.tasks import log_uploads
from orchestrator.services.workers import authorization, connection_tests
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.services.workers.refreshes import finish_refresh
from orchestrator.store.bundles import previews
from orchestrator.store.cluster import findings, jobs, workers
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import logs, overrides, remote_logs

handlers = Handlers()


@handlers.of(ClaimJob)
def claim_job(store: OpenStore, request: ClaimJob) -> ClaimedJob | None:
    worker_id, _, team = store.sender
    kinds, queues, but_not = request.kinds, request.queues, request.but_not
    return jobs.claim(
        store.db, kinds, worker_id, queues, request.claim, but_not, team, crowded=request.crowded
    )


@handlers.of(FinishJob, Commit.AND_NOTIFY)
def finish_job(store: OpenStore, request: FinishJob) -> None:
    db, result = store.db, request.result
    job = jobs.finish(db, store.sender.worker_id, request.hold)
    if job is None or result is None:
        return
    match job.decode(), result:
        case LoadVersion() as load, VersionLoaded() as found:
            activation.finish_load(db, load, found)
        case LoadPreview(preview_id), PreviewLoaded() as loaded:
            previews.finish(db, preview_id, loaded)
        case Refresh() as refresh, FilesRefreshed() as refreshed:
            finish_refresh(db, refresh, refreshed)
        case RunCallbacks() as owed, CallbacksLogged(chunks) if owed.task and owed.instance_id:
            logs.append(db, logs.LogWriter(owed.instance_id, owed.task.tries, job.claim), chunks)
        case DecideOverrides() as asked, OverridesDecided(by_id):
            overrides.store(db, asked.dag_version_id, asked.tasks, by_id)
        case RunCallbacks(), Postponed(seconds):
            jobs.add_again(db, job, seconds)
        case PlanRuns() as planned, Finding() as finding:
            planning.finish_plan(db, planned, _checked(finding))
        case SetDeadline() as asked, Finding() as finding:
            deadline_alerts.finish_setting(db, asked, _checked(finding), current_time(db))
        case UploadLogs() as uploaded, Finding() as finding:
            log_uploads.finish_upload(db, uploaded, finding, current_time(db))
        case RestoreLog(logged=logged, key=key), Finding(fault=fault):
            if fault is None:
                remote_logs.update(db, logged.instance_id, logged.number, is_restored=True)
            findings.put(db, key, Finding(fault=fault))
        case CheckConnection() as asked, Finding() as finding:
            connection_tests.finish(store, asked, finding)
        case Inquire(key=key), Finding() as finding:
            findings.put(db, key, _checked(finding))
        case _:
            raise BadInput(f"{type(result).__name__} is no result of that job.")


def _checked(finding: Finding) -> Finding:
    """The finding, or a fault in its place: the user's own code has had the last say in it."""
    fault = next(flaws_of_runs(finding.runs), None)
    if finding.moment and finding.moment.utcoffset() != timedelta():
        fault = "It gave a time that is not in UTC."
    return Finding(is_cut=True, fault=fault) if fault else finding


@handlers.of(GiveBackJob)
def give_back_job(store: OpenStore, request: GiveBackJob) -> None:
    free = jobs.refuse if request.refused else jobs.give_back
    free(store.db, store.sender.worker_id, request.hold)


@handlers.of(IsLastResort)
def is_last_resort(store: OpenStore, request: IsLastResort) -> bool:
    job = authorization.require_job(store, request.hold)
    able = workers.list_not_draining(store.db, store.sender.team)
    return job.refusals + 1 >= len([each for each in able if job.queue in each.queues] or able)
