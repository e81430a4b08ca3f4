"""`orchestrator server`."""

import logging
import os
import resource
import signal
import threading
from contextlib import suppress
from functools import partial
from typing import Any, cast

import click

from orchestrator.cli.commands.services.startup import bind, listening, require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import settings, url_path
from orchestrator.core.errors import Unreachable
from orchestrator.process import large_messages
from orchestrator.process.imports import uncollected

log = logging.getLogger(__name__)

_SERVER_CONNECTIONS = 8
_KEEP_ALIVE_SECONDS = 75  # longer than that of most load balancers, which would else answer 502


@click.command()
@listening(8080)
def server(host: str, port: int) -> None:
    """Serve the REST API, the pages and the workers' gateway."""
    with uncollected():
        import uvicorn

        from orchestrator.broker.wakeups import WakeupSender
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.services.cluster import dag_figures, monitoring
        from orchestrator.services.context import Cluster
        from orchestrator.services.workers import in_sets
        from orchestrator.services.workers.service import WorkerService
        from orchestrator.services.workers.worker_tokens import WorkerTokens
        from orchestrator.store.db.thread_bound import ThreadBoundPostgres
        from orchestrator.store.secrets.cipher import Cipher
        from orchestrator.web.app import create_app
        from orchestrator.web.gateway import endpoint
        from orchestrator.web.gateway.http_protocol import GatewayProtocol
        from orchestrator.web.pages.idle_polls import IdlePolls

    service_log.configure()
    root = url_path.public_root()
    database = open_database(_SERVER_CONNECTIONS, ping=True)
    broker_url = settings.BROKER_URL.require()
    with suppress(Unreachable):  # the pages and the gateway work while Redis is away
        require_broker()
    cipher = Cipher(settings.SECRET_KEY.require())
    for_workers = ThreadBoundPostgres(
        settings.DATABASE_URL.require(), endpoint.DATABASE_CONNECTIONS
    )
    cluster = Cluster(database, cipher, broker_url, WakeupSender(broker_url).notify)
    app = endpoint.Gateway(
        IdlePolls(create_app(cluster, root), partial(monitoring.read_stamp, cluster)),
        WorkerService(for_workers, cipher),
        {kind: in_sets.SetService(for_workers, kind) for kind in in_sets.KINDS},
        WorkerTokens(for_workers),
        root,
    )
    _allow_many_connections()
    large_messages.return_large_blocks()
    listener = bind(host, port)
    threading.Thread(target=dag_figures.keep_up, args=(database,), daemon=True).start()
    log.info("Serving on http://%s:%d%s", host, port, root)
    config = uvicorn.Config(
        app,
        http=cast(Any, partial(GatewayProtocol, app)),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        server_header=False,
    )
    # uvicorn raises the signal again when it has stopped, which must not look like a crash.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    uvicorn.Server(config).run([listener])


def _allow_many_connections() -> None:
    """Each busy slot of each worker keeps one, and the usual soft limit is 1,024 files."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
