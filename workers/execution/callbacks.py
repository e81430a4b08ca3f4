"""The background job that runs a DAG's callbacks, or those that a dead attempt could not run."""

from orchestrator.protocol.cluster.attempts import GetRun
from orchestrator.protocol.cluster.background_jobs import (
    CallbacksLogged,
    CallListeners,
    Postponed,
    RunCallbacks,
)
from orchestrator.protocol.jobs import Callback, Source
from orchestrator.protocol.notices import Outcome
from workers.context import WorkerContext
from workers.execution.job_process import run_job

_LONGEST_DELAY = 300.0
_MOST_POSTPONEMENTS = 300  # about a day


def run_callbacks(
    context: WorkerContext, job: RunCallbacks, postponements: int
) -> CallbacksLogged | Postponed | None:
    """Run them, and return their output if it is for a task's log.

    Raises CannotStart if no process could start.
    """
    if (run := context.cluster.call(GetRun(job.run_pk))) is None:  # it has been deleted
        return None
    link = context.cluster.log_url(job.run.dag_id, job.run.run_id, job.task)
    changes = job.changes if isinstance(job, CallListeners) else ()

    def callback(source: Source) -> Callback:
        return Callback(
            source, job.run, job.task, job.reason, link, job.missed_sla, changes, job.deadline
        )

    ended = run_job(context, job.dag_version_id, callback, run)
    can_wait = context.gives_work_back and postponements < _MOST_POSTPONEMENTS
    if isinstance(ended.result, Outcome) and can_wait:
        # What keeps the file from loading is often the very thing that they would report.
        return Postponed(min(2.0 * 2 ** min(postponements, 16), _LONGEST_DELAY))
    if job.task and job.instance_id:
        return CallbacksLogged(ended.output)
    what = "Listeners" if changes else "Callbacks"
    ended.echo(context, f"{what} of {job.run.dag_id}, {job.run.run_id}")
    return None
