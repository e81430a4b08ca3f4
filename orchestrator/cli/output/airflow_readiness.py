"""Prints the summary with which `check` ends: how many DAGs are ready, and what blocks the rest."""

from collections.abc import Sequence

import click

from orchestrator.cli.output import console
from orchestrator.core.reporting.airflow_readiness import Readiness

_MOST_PLACES = 3
_MOST_PATHS = 10


def print_summary(readiness: Readiness) -> None:
    click.echo(f"\nReady to run: {readiness.ready} of {console.counted(readiness.dags, 'DAG')}.")
    if readiness.providers:
        click.echo(f"Add providers: orchestrator providers add {' '.join(readiness.providers)}")
    if readiness.blockers:
        click.echo("What blocks the rest:")
    for blocker in readiness.blockers:
        dags = console.counted(blocker.dags, "DAG")
        click.echo(f"  {dags:>8}  {console.one_line(blocker.message)}")
        click.echo(f"{'':12}{console.one_line(_some(blocker.places))}")
    if readiness.paths:
        click.echo("If tasks share files at these paths, all workers need the same disk there:")
    for path in readiness.paths[:_MOST_PATHS]:
        click.echo(f"  {console.one_line(path.place)}  {console.one_line(path.text)}")
    if (more := len(readiness.paths) - _MOST_PATHS) > 0:
        click.echo(f"  and {more} more, which --json lists")


def _some(places: Sequence[str]) -> str:
    more = len(places) - _MOST_PLACES
    return ", ".join(places[:_MOST_PLACES]) + (f" and {more} more" if more > 0 else "")
