"""The background job that applies mutation hooks and priority strategies to ready tasks."""

from functools import partial

from orchestrator.core.spec.overrides import Overrides
from orchestrator.protocol.cluster.attempts import GetRun
from orchestrator.protocol.cluster.background_jobs import (
    DecideOverrides,
    OverridesDecided,
    Postponed,
)
from orchestrator.protocol.jobs import FindOverrides
from orchestrator.protocol.notices import OverridesFound
from workers.context import WorkerContext
from workers.execution.job_process import run_job

_DELAYS = (1.0, 4.0)  # before it is tried again, if its process gives no result


def decide_overrides(
    context: WorkerContext, job: DecideOverrides, failures: int
) -> OverridesDecided | Postponed:
    """Run the job in a process of its own. Raises CannotStart if none could start."""
    if (run := context.cluster.call(GetRun(job.run_pk))) is None:
        return OverridesDecided()
    heading = f"Policies of {job.run.dag_id}, {job.run.run_id}"
    question = partial(FindOverrides, run=job.run, tasks=tuple(job.tasks.values()))
    ended = run_job(context, job.dag_version_id, question, run)
    ended.echo(context, heading)
    if not isinstance(result := ended.result, OverridesFound):
        context.echo(f"{heading} could not be applied: {ended.ending}.")
        can_wait = context.gives_work_back and failures < len(_DELAYS)
        return Postponed(_DELAYS[failures]) if can_wait else OverridesDecided()
    found = result.overrides
    if not context.gives_work_back:  # `run` has only the queues and pools that the files name
        found = tuple(Overrides(weight=each.weight, max_tries=each.max_tries) for each in found)
    return OverridesDecided(dict(zip(job.tasks, found, strict=False)))
