"""The long-running services. Each imports only its own part."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import click

from orchestrator.cli import options
from orchestrator.cli.output import service_log
from orchestrator.config import airflow_settings, home_folder, settings
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import DEFAULT_QUEUE
from orchestrator.core.validation import check_name

log = logging.getLogger(__name__)

_HEALTHY_SECONDS = 60
_WORKER_CONNECTIONS = 4
_SERVER_CONNECTIONS = 8


def _listening(port: int) -> Callable[[options.F], options.F]:
    return options.combined(
        click.option("-H", "--host", "--hostname", default="127.0.0.1", show_default=True),
        click.option(
            "-p", "--port", type=click.IntRange(1, 65535), default=port, show_default=True
        ),
    )


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BadInput(f"Cannot listen on {host}:{port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _require_broker() -> str:
    from orchestrator.broker import address

    address.require(url := settings.BROKER_URL.require())
    return url


def _health_file_toucher(service: str) -> Callable[[], None]:
    """Touches a file, at most once a second, for `health` to look at."""
    file, last = home_folder.ensure() / f"{service}.alive", 0.0

    def touch() -> None:
        nonlocal last
        if time.monotonic() - last > 1:
            last = time.monotonic()
            with suppress(OSError):
                file.touch()

    return touch


@click.command()
@click.argument("service", type=click.Choice(["coordinator", "worker"]))
def health(service: str) -> None:
    """Exit 0 if the loop of this machine's service has turned in the last minute.

    An outage of Postgres or Redis does not count against it: a restart would not help.
    """
    with suppress(OSError):
        if (
            time.time() - (home_folder.path() / f"{service}.alive").stat().st_mtime
            < _HEALTHY_SECONDS
        ):
            return
    click.echo(f"The {service} has shown no sign of life for {_HEALTHY_SECONDS} s.", err=True)
    raise SystemExit(1)


@click.command()
def coordinator() -> None:
    """Run a coordinator. Of several, one leads and the others stand by."""
    from orchestrator.broker.publisher import Publisher
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.coordinator.service import Coordinator

    service_log.configure()
    database, stop = open_database(prepare=True), threading.Event()
    service = Coordinator(database, Publisher(_require_broker()))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    service.serve(stop, _health_file_toucher("coordinator"))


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
    broker_url, cipher = _require_broker(), Cipher(settings.SECRET_KEY.require())
    cache = home_folder.ensure() / "cache"
    cluster = ClusterClient(WorkerService(database, cipher), log_url_on(settings.public_url()))
    bundles = BundleCache(cluster, cache / "bundles")
    environments = Environments(cache / "environments", log.info)
    provisioner = Provisioner(cluster, bundles.root_of, environments.python_for)
    context = WorkerContext(cluster, Sandbox(cache / "bytecode"), provisioner, echo=log.info)
    worker = Worker(context, me, WorkerService(open_database(prepare=True), cipher))
    sys.exit(CeleryWorker(worker, broker_url).serve(_health_file_toucher("worker")))


@click.command()
@_listening(8080)
def server(host: str, port: int) -> None:
    """Serve the REST API and the pages."""
    import uvicorn

    from orchestrator.broker.wakeups import WakeupSender
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.services.context import Cluster
    from orchestrator.store.secrets.cipher import Cipher
    from orchestrator.web.app import create_app

    service_log.configure()
    database, broker_url = (
        open_database(_SERVER_CONNECTIONS, ping=True),
        settings.BROKER_URL.require(),
    )
    app = create_app(
        Cluster(
            database,
            Cipher(settings.SECRET_KEY.require()),
            broker_url,
            WakeupSender(broker_url).notify,
        )
    )
    listener = _bind(host, port)
    log.info("Serving on http://%s:%d", host, port)
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2, server_header=False)
    # uvicorn raises the signal again when it has stopped, which must not look like a crash.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    uvicorn.Server(config).run([listener])


@click.command(
    help=f"Run Flower. {settings.FLOWER_AUTH} is its USER:PASSWORD; without it one is made up."
)
@_listening(5555)
def flower(host: str, port: int) -> None:
    from orchestrator.broker.flower import serve

    service_log.configure()
    broker_url = _require_broker()
    _bind(host, port).close()
    login = settings.FLOWER_AUTH.get() or settings.FLOWER_BASIC_AUTH.get()
    if not login:
        login = f"admin:{secrets.token_urlsafe(18)}"
        log.info("%s is not set. Until it stops, the login is %s", settings.FLOWER_AUTH, login)
    if not all(login.partition(":")):
        raise BadInput(f"{settings.FLOWER_AUTH} must look like USER:PASSWORD.")
    log.info("Flower is on http://%s:%d", host, port)
    serve(broker_url, host, port, login)
