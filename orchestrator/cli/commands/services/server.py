"""`orchestrator server`."""

import logging
import os
import signal

import click

from orchestrator.cli.commands.services.startup import bind, listening
from orchestrator.cli.output import service_log
from orchestrator.config import settings

log = logging.getLogger(__name__)

_SERVER_CONNECTIONS = 8


@click.command()
@listening(8080)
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
    listener = bind(host, port)
    log.info("Serving on http://%s:%d", host, port)
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2, server_header=False)
    # uvicorn raises the signal again when it has stopped, which must not look like a crash.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    uvicorn.Server(config).run([listener])
