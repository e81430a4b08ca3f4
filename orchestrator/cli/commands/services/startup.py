"""What several services do as they start: take a port, and check the broker."""

import os
import socket
from collections.abc import Callable

import click

from orchestrator.cli import options
from orchestrator.config import settings
from orchestrator.core.errors import BadInput


def listening(port: int) -> Callable[[options.F], options.F]:
    return options.combined(
        click.option("-H", "--host", "--hostname", default="127.0.0.1", show_default=True),
        click.option(
            "-p", "--port", type=click.IntRange(1, 65535), default=port, show_default=True
        ),
    )


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BadInput(f"Cannot listen on {host}:{port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def require_broker() -> str:
    from orchestrator.broker import suitability

    suitability.require(url := settings.BROKER_URL.require())
    return url
