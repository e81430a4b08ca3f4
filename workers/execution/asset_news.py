"""The background job that tells listeners of new assets, and of updates that no task has made."""

from functools import partial

from orchestrator.protocol.cluster.background_jobs import TellOfAssets
from orchestrator.protocol.jobs import Announce
from workers.context import WorkerContext
from workers.execution.job_process import run_job


def tell_of_assets(context: WorkerContext, job: TellOfAssets) -> None:
    secrets = [secret for update in job.news.changed for secret in update.secrets]
    ended = run_job(context, job.dag_version_id, partial(Announce, news=job.news), secrets=secrets)
    ended.echo(context, f"Listeners of the assets of {job.dag_id}")
