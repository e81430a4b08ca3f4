"""Running the process of a background job, and passing on what it prints."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from orchestrator.protocol.cluster.attempts import LogChunks, RunRecord
from orchestrator.protocol.jobs import Job, Source
from orchestrator.protocol.notices import Notice
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.context import WorkerContext
from workers.execution.process_start import note_start_failure, start_process
from workers.sandbox.job_handler import JobHandler
from workers.sandbox.processes import UserProcess
from workers.sandbox.supervisor import NeverStarted, supervise


class Ended(NamedTuple):
    """What such a process has left."""

    result: Notice | None  # its last notice
    ending: str  # how it ended, in words
    hide: Callable[[str], str]  # masks the secrets that it was given
    output: LogChunks

    def echo(self, context: WorkerContext, heading: str) -> None:
        """Write its output to the worker's log, as is right if that belongs to no task."""
        if text := b"".join(self.output.values()).decode(errors="replace").rstrip():
            context.echo(f"{heading}:\n{text}")


def run_job(
    context: WorkerContext,
    dag_version_id: int,
    job_for: Callable[[Source], Job],
    run: RunRecord | None = None,
    secrets: Iterable[str] = (),
) -> Ended:
    """Run it to its end. Raises CannotStart if no process could start."""
    source, process = start_process(context, dag_version_id)
    try:
        return run_in(process, context, job_for(source), run, secrets)
    except NeverStarted as error:
        raise note_start_failure(context, dag_version_id, error) from error


def run_in(
    process: UserProcess,
    context: WorkerContext,
    job: Job,
    run: RunRecord | None = None,
    secrets: Iterable[str] = (),
) -> Ended:
    """As `run_job`, in a process that waits for its job. Raises NeverStarted."""
    requests = TaskRequestHandler(context.cluster, context.job, run)
    requests.hide(secrets)
    log = TaskLog(requests.masker)
    handler = JobHandler(requests, log.write)
    ending = supervise(context.sandbox, process, job, handler)
    log.close()
    return Ended(handler.result, ending, requests.masker.hide, log.unstored())
