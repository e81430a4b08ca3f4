"""The background jobs that move logs between the cluster and the remote store, through files."""

import codecs
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.protocol.cluster.attempts import LOG_CHUNK_BYTES
from orchestrator.protocol.cluster.holds import JobHold
from orchestrator.protocol.cluster.remote_logs import (
    AppendRestoredLog,
    LogPage,
    ReadLogToUpload,
    RestoreLog,
    UploadLogs,
)
from orchestrator.protocol.inquiries import Download, Finding, Upload
from workers.context import WorkerContext
from workers.execution.inquiries import find_out

_PREFIX = "orchestrator-logs-"


def upload(context: WorkerContext, hold: JobHold, job: UploadLogs) -> Finding:
    with TemporaryDirectory(prefix=_PREFIX) as folder:
        try:
            for position in range(len(job.tries)):
                _fetch(context, hold, position, Path(folder, str(position)))
        except OSError as error:
            return Finding(fault=f"The worker could not write the log to its disk: {error}")
        return find_out(context, job.dag_id, job.dag_version_id, Upload(folder, job.tries))


def _fetch(context: WorkerContext, hold: JobHold, position: int, path: Path) -> None:
    """Write a try's log to a file, as the valid UTF-8 that providers insist on."""
    page, decode = LogPage(b"", 0, True), codecs.getincrementaldecoder("utf-8")("replace").decode
    with path.open("w", encoding="utf-8", newline="") as file:
        while page.full:
            page = context.cluster.call(ReadLogToUpload(hold, position, page.cursor))
            file.write(decode(page.data, not page.full))


def restore(context: WorkerContext, hold: JobHold, job: RestoreLog) -> Finding:
    with TemporaryDirectory(prefix=_PREFIX) as folder:
        inquiry = Download(folder, job.logged, job.path)
        finding = find_out(context, job.dag_id, job.dag_version_id, inquiry)
        if finding.fault is None:
            with Path(folder, "0").open("rb") as file:
                for position, data in enumerate(iter(partial(file.read, LOG_CHUNK_BYTES), b"")):
                    context.cluster.call(AppendRestoredLog(hold, {position: data}))
        return finding
