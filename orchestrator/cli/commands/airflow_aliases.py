"""Commands that exist because people know them from Airflow. `main` says what they are called."""

from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands import local, tasks
from orchestrator.cli.output import console

_task_then_run = options.combined(
    click.argument("dag"), click.argument("task"), click.argument("run"), options.map_index
)


@click.command()
def version() -> None:
    """Print the version."""
    click.echo(metadata.version("orchestrator"))


@click.command()
@click.argument("dag")
@click.argument("run")
def run_state(dag: str, run: str) -> None:
    """Print the state of a run."""
    click.echo(Client().get(path("dags", dag, "runs", run), detail="run")["state"])


@click.command()
@_task_then_run
def task_state(dag: str, task: str, run: str, map_index: int | None) -> None:
    """Print the state of a task."""
    route, query = tasks.locate(dag, run, task, map_index)
    click.echo(Client().get(route, **query)["state"])


@click.command()
@_task_then_run
@click.pass_context
def failed_deps(ctx: click.Context, /, **which: Any) -> None:
    """Say why a task is in its state, as `tasks explain` does."""
    ctx.invoke(tasks.explain, **which)


@click.command()
@_task_then_run
def render(dag: str, task: str, run: str, map_index: int | None) -> None:
    """Print the templated fields of a task, as its latest try rendered them."""
    route, query = tasks.locate(dag, run, task, map_index)
    detail = Client().get(route, **query)
    for name, value in detail["rendered"].items():
        click.echo(f"# {name}\n{value}\n")
    if not detail["tries"]:
        console.say("Fields are rendered when a task starts, and this one has not.")


@click.command()
@click.argument("dag_id", metavar="DAG")
@click.argument("date", type=options.DATE, required=False)
@local.dags_path("-f", "--dagfile-path")
@options.conf
@local.loading_options
@options.as_json
@click.pass_context
def test_dag(ctx: click.Context, /, path: Path, date: datetime | None, **more: Any) -> None:
    """Run one DAG to its end, as `run` does."""
    ctx.invoke(local.run, path=path, date=date, **more)
