"""The background job that tells listeners of new assets, and of updates that no task has made."""

from orchestrator.protocol.cluster.background_jobs import TellOfAssets
from orchestrator.protocol.jobs import Announce
from workers.context import WorkerContext
from workers.execution.echoed_job import run_echoed


def tell_of_assets(context: WorkerContext, job: TellOfAssets) -> None:
    secrets = [secret for update in job.news.changed for secret in update.secrets]
    run_echoed(
        context,
        job.dag_version_id,
        lambda source: Announce(source, job.news),
        f"Listeners of the assets of {job.dag_id}",
        secrets=secrets,
    )
