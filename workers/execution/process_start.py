"""Starting a process for a DAG's code, or finding that this worker cannot."""

import errno
import os
import shutil
from contextlib import closing

from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError
from orchestrator.protocol.jobs import Source
from workers.context import WorkerContext
from workers.health import CodeVersion
from workers.sandbox.processes import UserProcess
from workers.sandbox.supervisor import NeverStarted

_FORK_SECONDS = 0.5


def start_process(context: WorkerContext, dag_version_id: int) -> tuple[Source, UserProcess]:
    """Return a process that waits for its job, and where the DAG's file is on this machine.

    Raises CannotStart, or the error itself on a worker that gives no work back.
    """
    if not context.gives_work_back:
        return _start(context, dag_version_id)
    context.problems.require_none(CodeVersion("dag version", dag_version_id))
    try:
        _require_disk_space()
        return _start(context, dag_version_id)
    except (OrchestratorError, OSError) as error:
        raise note_start_failure(context, dag_version_id, error) from error


def note_start_failure(context: WorkerContext, dag_version_id: int, error: Exception) -> Exception:
    """Take no more of this DAG's work until a process starts again. Returns what to raise."""

    def probe() -> None:
        _require_disk_space()
        with closing(_start(context, dag_version_id)[1]) as process:
            if process.has_ended(wait=_FORK_SECONDS):
                raise NeverStarted

    if not context.gives_work_back:
        return error
    return context.problems.add(CodeVersion("dag version", dag_version_id), error, probe)


def _start(context: WorkerContext, dag_version_id: int) -> tuple[Source, UserProcess]:
    source, preload = context.provisioner.prepare(dag_version_id)
    return source, context.sandbox.spawn(preload)


def _require_disk_space() -> None:
    """Raise if the disk is full: even a BashOperator makes a temporary folder before it runs."""
    folder = os.environ.get("TMPDIR") or "/tmp"
    if os.path.isdir(folder) and shutil.disk_usage(folder).free < limits.MB:  # noqa: PTH112
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)
