"""Handing out background jobs (loading, refreshing, callbacks), and storing their results."""

import msgspec

from orchestrator.protocol.cluster.background_jobs import (
    CallbacksLogged,
    ClaimedJob,
    ClaimJob,
    FinishJob,
    GiveBackJob,
    IsLastResort,
    Postponed,
    Refresh,
)
from orchestrator.protocol.cluster.bundles import FilesRefreshed, VersionLoaded
from orchestrator.services.bundles import activation
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.services.workers.refreshes import finish_refresh
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.runs import logs

handlers = Handlers()


@handlers.of(ClaimJob)
def claim_job(store: OpenStore, request: ClaimJob) -> ClaimedJob | None:
    return jobs.claim(store.db, request.kind, request.worker, request.claim, request.but_not)


@handlers.of(FinishJob, Commit.AND_NOTIFY)
def finish_job(store: OpenStore, request: FinishJob) -> None:
    db, job = store.db, request.job
    if not jobs.finish(db, job):
        return
    match result := request.result:
        case VersionLoaded(version_id, report, libraries, variables_read):
            activation.finish_load(db, version_id, report, libraries, variables_read)
        case FilesRefreshed():
            finish_refresh(db, msgspec.json.decode(job.body, type=Refresh), result)
        case CallbacksLogged(writer, chunks):
            logs.append(db, writer, chunks)
        case Postponed(seconds):
            jobs.add_again(db, job, seconds)


@handlers.of(GiveBackJob)
def give_back_job(store: OpenStore, request: GiveBackJob) -> None:
    (jobs.refuse if request.refused else jobs.give_back)(store.db, request.job)


@handlers.of(IsLastResort)
def is_last_resort(store: OpenStore, request: IsLastResort) -> bool:
    job, able = request.job, workers.list_not_draining(store.db)
    return job.refusals + 1 >= len([each for each in able if job.queue in each.queues] or able)
