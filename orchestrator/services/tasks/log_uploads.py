"""Having workers copy the logs of ended tries to the remote store, until that has worked."""

from collections import defaultdict
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.protocol.cluster.remote_logs import UploadLogs
from orchestrator.protocol.inquiries import Finding, LoggedTry
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import logs, remote_logs

_TRIES_PER_JOB = 50
_ASK_AGAIN_AFTER = timedelta(hours=6)  # should a job be given up
_LONGEST_DELAY_SECONDS = 3600


def queue_ready(db: sa.Connection, now: datetime) -> bool:
    """Add jobs for the logs that wait, several to a job. True if there were any."""
    by_code: defaultdict[tuple[str, int], list[LoggedTry]] = defaultdict(list)
    for dag_id, dag_version_id, logged in remote_logs.ready(db, now):
        by_code[dag_id, dag_version_id].append(logged)
        remote_logs.update(db, logged.instance_id, logged.number, not_before=now + _ASK_AGAIN_AFTER)
    for code, tries in by_code.items():
        for at in range(0, len(tries), _TRIES_PER_JOB):
            jobs.add(db, UploadLogs(*code, tuple(tries[at : at + _TRIES_PER_JOB])))
    return bool(by_code)


def finish_upload(db: sa.Connection, job: UploadLogs, finding: Finding, now: datetime) -> None:
    """Cut the uploaded logs down to the usual cap. The others stay whole, and are tried again."""
    for position, logged in enumerate(job.tries):
        this = logged.instance_id, logged.number
        if (stored := remote_logs.lookup(db, *this)) is None or stored.path:
            continue
        if path := finding.paths.get(position):
            is_cut = logs.keep_ends(db, *this, limits.LOG_HEAD_BYTES, limits.LOG_TAIL_BYTES)
            remote_logs.update(db, *this, path=path, kept="ends" if is_cut else "all")
            continue
        delay = timedelta(seconds=min(5 * 2 ** min(stored.failures, 16), _LONGEST_DELAY_SECONDS))
        remote_logs.update(db, *this, failures=stored.failures + 1, not_before=now + delay)
        note = f"--- not in the remote store yet, and will be tried again: {finding.fault} ---\n"
        writer = logs.LogWriter(*this, "upload")  # whose one chunk is stored once
        logs.append(db, writer, {0: note.encode(errors="replace")})
