"""`orchestrator coordinator`."""

import signal
import threading

import click

from orchestrator.cli.commands.services.health import health_file_toucher
from orchestrator.cli.commands.services.startup import require_broker
from orchestrator.cli.output import service_log


@click.command()
def coordinator() -> None:
    """Run a coordinator. Of several, one leads and the others stand by."""
    from orchestrator.broker.publisher import Publisher
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.coordinator.service import Coordinator

    service_log.configure()
    database, stop = open_database(prepare=True), threading.Event()
    service = Coordinator(database, Publisher(require_broker()))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    service.serve(stop, health_file_toucher("coordinator"))
