"""`orchestrator flower`."""

import logging
import secrets

import click

from orchestrator.cli.commands.services.startup import bind, listening, require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import settings
from orchestrator.core.errors import BadInput

log = logging.getLogger(__name__)


@click.command(
    help=f"Run Flower. {settings.FLOWER_AUTH} is its USER:PASSWORD; without it one is made up."
)
@listening(5555)
def flower(host: str, port: int) -> None:
    from orchestrator.broker.flower import serve

    service_log.configure()
    broker_url = require_broker()
    bind(host, port).close()
    login = settings.FLOWER_AUTH.get() or settings.FLOWER_BASIC_AUTH.get()
    if not login:
        login = f"admin:{secrets.token_urlsafe(18)}"
        log.info("%s is not set. Until it stops, the login is %s", settings.FLOWER_AUTH, login)
    if not all(login.partition(":")):
        raise BadInput(f"{settings.FLOWER_AUTH} must look like USER:PASSWORD.")
    log.info("Flower is on http://%s:%d", host, port)
    serve(broker_url, host, port, login)
