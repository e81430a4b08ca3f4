"""`orchestrator worker`."""

import logging
import os
import socket
import sys

import click

from orchestrator.cli.commands.services.health import health_file_toucher
from orchestrator.cli.commands.services.startup import require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import airflow_settings, home_folder, settings
from orchestrator.core.spec.dag import DEFAULT_QUEUE
from orchestrator.core.validation import check_name

log = logging.getLogger(__name__)

_WORKER_CONNECTIONS = 4


@click.command()
@click.option(
    "--slots",
    "-c",
    "--concurrency",
    type=click.IntRange(1, 1000),
    default=8,
    show_default=True,
    help="Tasks at once.",
)
@click.option("--queues", "-q", default=DEFAULT_QUEUE, show_default=True, metavar="A,B")
@click.option(
    "--name", "-H", "--celery-hostname", help="[default: the host's name and the process id]"
)
def worker(slots: int, queues: str, name: str | None) -> None:
    """Run a worker. SIGTERM or Ctrl-C lets its tasks finish; a second Ctrl-C stops them."""
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.services.workers.service import WorkerService
    from orchestrator.store.secrets.cipher import Cipher
    from orchestrator.supervision.cluster_client import ClusterClient, log_url_on
    from workers.bundles.bundle_cache import BundleCache
    from workers.bundles.environments import Environments
    from workers.bundles.provisioner import Provisioner
    from workers.celery_worker import CeleryWorker
    from workers.context import WorkerContext
    from workers.sandbox.sandbox import Sandbox
    from workers.worker import Worker, new_identity

    service_log.configure()
    for reason in airflow_settings.refused(os.environ):
        log.error("No DAG file will load here. %s", reason)
    for warning in airflow_settings.ignored(os.environ):
        log.warning("%s", warning.message)
    for plugin in airflow_settings.installed_plugins():
        log.warning("Of the plugin %s only macros are used: no listener is called.", plugin)
    name = check_name("worker name", name or f"{socket.gethostname()}-{os.getpid()}")
    served = [check_name("queue", queue.strip()) for queue in queues.split(",") if queue.strip()]
    me = new_identity(name, sorted(set(served)) or [DEFAULT_QUEUE], slots, settings.lease_seconds())
    database = open_database(min(slots + 1, _WORKER_CONNECTIONS), prepare=True)
    broker_url, cipher = require_broker(), Cipher(settings.SECRET_KEY.require())
    cache = home_folder.ensure() / "cache"
    cluster = ClusterClient(WorkerService(database, cipher), log_url_on(settings.public_url()))
    bundles = BundleCache(cluster, cache / "bundles")
    environments = Environments(cache / "environments", log.info)
    provisioner = Provisioner(cluster, bundles.root_of, environments.python_for)
    context = WorkerContext(cluster, Sandbox(cache / "bytecode"), provisioner, echo=log.info)
    worker = Worker(context, me, WorkerService(open_database(prepare=True), cipher))
    sys.exit(CeleryWorker(worker, broker_url).serve(health_file_toucher("worker")))
