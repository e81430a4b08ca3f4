"""Answers a worker's requests about logs in the remote store, as far as its claims cover them."""

from orchestrator.protocol.cluster.remote_logs import (
    AppendRestoredLog,
    KeepLogRemotely,
    LogPage,
    ReadLogToUpload,
    RestoreLog,
    UploadLogs,
)
from orchestrator.services.workers import authorization
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.runs import attempts, logs, remote_logs

handlers = Handlers()


@handlers.of(KeepLogRemotely, Commit.TOGETHER)
def keep_log_remotely(store: OpenStore, request: KeepLogRemotely) -> None:
    if claim := attempts.held(store.db, request.hold, store.sender.worker_id):
        remote_logs.add(store.db, claim.instance_id, claim.task.tries)


@handlers.of(ReadLogToUpload)
def read_log_to_upload(store: OpenStore, request: ReadLogToUpload) -> LogPage:
    job = authorization.require_job(store, request.hold).decode()
    if not (isinstance(job, UploadLogs) and 0 <= request.position < len(job.tries)):
        raise authorization.not_covered("that log")
    logged = job.tries[request.position]
    return logs.read(store.db, logged.instance_id, logged.number, request.after)


@handlers.of(AppendRestoredLog, Commit.TOGETHER)
def append_restored_log(store: OpenStore, request: AppendRestoredLog) -> None:
    job = authorization.require_job(store, request.hold).decode()
    if not isinstance(job, RestoreLog):
        raise authorization.not_covered("that log")
    if remote_logs.lookup(store.db, job.logged.instance_id, job.logged.number):  # else deleted
        writer = remote_logs.restored_writer(job.logged.instance_id, job.logged.number)
        logs.append(store.db, writer, request.chunks)
