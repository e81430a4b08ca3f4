"""`orchestrator health`, for liveness probes, and the file through which a service answers it."""

import time
from collections.abc import Callable
from contextlib import suppress

import click

from orchestrator.config import home_folder

_HEALTHY_SECONDS = 60


def health_file_toucher(service: str) -> Callable[[], None]:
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
