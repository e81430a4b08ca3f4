"""The background job that tests a connection."""

from collections.abc import Callable

from msgspec.structs import replace

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.cluster.background_jobs import CheckConnection
from orchestrator.protocol.inquiries import Finding
from orchestrator.protocol.jobs import TryConnection
from orchestrator.protocol.notices import Found
from workers.context import WorkerContext
from workers.execution.job_process import Ended, run_in, run_job
from workers.health import CannotStart
from workers.sandbox.preloads import Preload


def check_connection(
    context: WorkerContext, job: CheckConnection, is_last_resort: Callable[[], bool]
) -> Finding:
    """What the hook prints is dropped: it may spell a secret in a way that no mask knows."""
    try:
        result, ending, hide, _ = _run(context, job)
    except OrchestratorError as error:
        if isinstance(error, CannotStart) and not is_last_resort():
            raise
        return Finding(fault=f"The worker could not start the test: {error}")
    if not (isinstance(result, Found) and (verdict := result.finding.verdict)):
        return Finding(fault=f"The test did not end: {ending}.")
    return Finding(verdict=replace(verdict, message=hide(verdict.message)))


def _run(context: WorkerContext, job: CheckConnection) -> Ended:
    trial = TryConnection(job.key, job.seconds, Dialect.AIRFLOW_3)
    if (code := job.environments[0].dag_version_id) is None:
        return run_in(context.sandbox.spawn(Preload()), context, trial)
    return run_job(context, code, lambda source: replace(trial, dialect=source.dialect.version))
