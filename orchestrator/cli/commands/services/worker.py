"""`orchestrator worker`."""

import logging
import os
import socket
import sys
import threading
from importlib.metadata import version

import click

from orchestrator.cli.commands.services.health import health_file_toucher
from orchestrator.cli.commands.services.startup import require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import airflow_settings, home_folder, settings
from orchestrator.core import limits
from orchestrator.core.spec.dag import DEFAULT_QUEUE
from orchestrator.core.spec.sizes import parse_size
from orchestrator.core.validation import check_name
from orchestrator.process.outages import retry_on_outage
from orchestrator.protocol.cluster.heartbeats import Greet, Greeting
from orchestrator.protocol.cluster.interface import ClusterApi

log = logging.getLogger(__name__)


@click.command()
@click.option(
    "--slots",
    "-c",
    "--concurrency",
    type=click.IntRange(1, limits.WORKER_SLOTS),
    default=8,
    show_default=True,
    help="Tasks at once.",
)
@click.option("--queues", "-q", default=DEFAULT_QUEUE, show_default=True, metavar="A,B")
@click.option(
    "--name", "-H", "--celery-hostname", help="[default: the host's name and the process id]"
)
@click.option(
    "--task-memory",
    type=parse_size,
    metavar="SIZE",
    help="The most that an attempt may use, such as 512M, unless its task asks for another amount.",
)
@click.option(
    "--memory-reserve",
    type=parse_size,
    metavar="SIZE",
    help="Stop the largest attempt when less than this is free; 0 for never.  "
    "[default: a sixteenth of the machine or container, from 64M to 1G]",
)
def worker(
    slots: int, queues: str, name: str | None, task_memory: int | None, memory_reserve: int | None
) -> None:
    """Run a worker. SIGTERM or Ctrl-C lets its tasks finish; a second Ctrl-C stops them."""
    from orchestrator.supervision.cluster_client import ClusterClient, log_url_on
    from workers.bundles.bundle_cache import BundleCache
    from workers.bundles.environments import Environments
    from workers.bundles.installation import Installation
    from workers.bundles.provisioner import Provisioner
    from workers.celery_worker import CeleryWorker
    from workers.context import WorkerContext
    from workers.gateway.client import GatewayClient
    from workers.loading import installed_plugins
    from workers.sandbox.memory_monitor import MemoryMonitor
    from workers.sandbox.sandbox import Sandbox
    from workers.worker import Worker, new_identity

    service_log.configure()
    _warn_about_environment()
    name = check_name("worker name", name or f"{socket.gethostname()}-{os.getpid()}")
    served = [check_name("queue", queue.strip()) for queue in queues.split(",") if queue.strip()]
    lease = settings.lease_seconds()
    settings.listener_seconds()  # so that a bad value is refused now
    gateway = GatewayClient(settings.URL.require(), settings.TOKEN.require())
    broker_url, greeting = require_broker(), _greet(gateway)
    me = new_identity(name, sorted(set(served)) or [DEFAULT_QUEUE], slots, lease, greeting.token_id)
    gateway.speak_for(me.id)
    public_url = settings.PUBLIC_URL.get() if settings.PUBLIC_URL.is_set() else greeting.public_url
    cluster = ClusterClient(gateway, log_url_on(public_url or gateway.url))
    cache = home_folder.ensure() / "cache"
    bundles = BundleCache(cluster, cache / "bundles", cache / "bytecode")
    threading.Thread(target=bundles.keep_freeing, name="bundles", daemon=True).start()
    environments = Environments(cache / "environments", log.info)
    provisioner = Provisioner(cluster, bundles.root_of, environments.python_for)
    sandbox = Sandbox(cache / "bytecode", MemoryMonitor(memory_reserve), is_long_lived=True)
    me = me._replace(listener_hooks=installed_plugins.listener_hooks(sandbox))
    context = WorkerContext(cluster, sandbox, provisioner, echo=log.info, task_memory=task_memory)
    context.installation = Installation()
    fed = CeleryWorker(Worker(context, me, gateway), broker_url, greeting.team)
    sys.exit(fed.serve(health_file_toucher("worker")))


def _warn_about_environment() -> None:
    for warning in airflow_settings.ignored(os.environ):
        log.warning("%s", warning.message)
    for setting in (settings.DATABASE_URL, settings.SECRET_KEY):
        if setting.is_set():
            log.warning(
                "A worker does not use %s, and its tasks could find it. Remove it.", setting
            )


def _greet(gateway: ClusterApi) -> Greeting:
    """Check the token and the versions."""
    from workers.heartbeat import START_WAIT_SECONDS

    answers = retry_on_outage(lambda: gateway.send([Greet()]), START_WAIT_SECONDS)
    greeting: Greeting = answers[0]
    if greeting.version != (own := version("orchestrator")):
        log.warning("This worker has version %s, and the server %s.", own, greeting.version)
    return greeting
