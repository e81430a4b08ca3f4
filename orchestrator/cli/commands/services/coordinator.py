"""`orchestrator coordinator`."""

import signal
import sys
import threading

import click

from orchestrator.cli.commands.services.health import health_file_toucher
from orchestrator.cli.commands.services.startup import require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import settings
from orchestrator.process.imports import uncollected
from orchestrator.stats import options as metrics_options

# While a thread works on a large run, a step waits this long for its turn after each statement.
_SWITCH_SECONDS = 0.0005


@click.command()
def coordinator() -> None:
    """Run a coordinator. Of several, one leads and the others stand by."""
    with uncollected():
        from orchestrator.broker.publisher import Publisher
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.coordinator import large_runs
        from orchestrator.coordinator.service import Coordinator
        from orchestrator.store.db.postgres import Postgres
        from orchestrator.store.db.thread_bound import ThreadBoundPostgres

    service_log.configure()
    open_database().close()
    # One connection for its steps, one to be woken by, and perhaps one for metrics.
    has_metrics, stop = metrics_options.are_on(), threading.Event()
    database = ThreadBoundPostgres(settings.DATABASE_URL.require(), 2 + has_metrics)
    side = Postgres(settings.DATABASE_URL.require(), pool_size=large_runs.CONNECTIONS, ping=True)
    service = Coordinator(database, Publisher(require_broker()), side=side)
    sys.setswitchinterval(_SWITCH_SECONDS)
    if has_metrics:
        from orchestrator.coordinator.metrics_reporter import MetricsReporter

        arguments = (stop, service.take_step_seconds)
        threading.Thread(target=MetricsReporter(database).serve, args=arguments).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    try:
        service.serve(stop, health_file_toucher("coordinator"))
    finally:
        stop.set()
