"""Starting a process for a DAG's code, or finding that this worker cannot."""

import errno
import os
import shutil
from contextlib import closing

from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError
from orchestrator.protocol.jobs import Source
from workers.context import Site
from workers.health import Subject
from workers.sandbox.processes import Child
from workers.sandbox.supervisor import NeverStarted

_FORK_SECONDS = 0.5


def start_process(site: Site, dag_version_id: int) -> tuple[Source, Child]:
    """Raises Unwell. On a site with no other worker to turn to, it raises the error itself."""
    if site.ailments is None:
        return _start(site, dag_version_id)
    site.ailments.check(Subject("dag version", dag_version_id))
    try:
        _require_disk_space()
        return _start(site, dag_version_id)
    except (OrchestratorError, OSError) as error:
        raise fall_ill(site, dag_version_id, error) from error


def fall_ill(site: Site, dag_version_id: int, error: Exception) -> Exception:
    """Take no such work until a process starts again. Returns what to raise."""

    def probe() -> None:
        _require_disk_space()
        with closing(_start(site, dag_version_id)[1]) as child:
            if child.has_ended(wait=_FORK_SECONDS):
                raise NeverStarted

    if site.ailments is None:
        return error
    return site.ailments.note(Subject("dag version", dag_version_id), error, probe)


def _start(site: Site, dag_version_id: int) -> tuple[Source, Child]:
    source, image = site.code.prepare(dag_version_id)
    return source, site.sandbox.spawn(image)


def _require_disk_space() -> None:
    """Even a BashOperator makes a temporary folder before its command runs."""
    folder = os.environ.get("TMPDIR") or "/tmp"
    if os.path.isdir(folder) and shutil.disk_usage(folder).free < limits.MB:  # noqa: PTH112
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)
