"""`orchestrator coordinator`."""

import signal
import threading

import click

from orchestrator.cli.commands.services.health import health_file_toucher
from orchestrator.cli.commands.services.startup import require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import settings


@click.command()
def coordinator() -> None:
    """Run a coordinator. Of several, one leads and the others stand by."""
    from orchestrator.broker.publisher import Publisher
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.coordinator.service import Coordinator
    from orchestrator.store.db.thread_bound import ThreadBoundPostgres

    service_log.configure()
    open_database().close()
    # One connection for its steps, and one to be woken by.
    database, stop = ThreadBoundPostgres(settings.DATABASE_URL.require(), 2), threading.Event()
    service = Coordinator(database, Publisher(require_broker()))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    service.serve(stop, health_file_toucher("coordinator"))
