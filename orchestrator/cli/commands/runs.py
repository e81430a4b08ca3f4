"""`runs`: list, show, note, cancel, rerun."""

from datetime import datetime

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path, poll
from orchestrator.cli.commands.clearing import clear_run, latest_option, print_effect
from orchestrator.cli.output import console
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.states import OPEN_RUN_STATES, RunState, RunType

wait_option = click.option(
    "--wait", is_flag=True, help="Return when the run has ended; exit 1 if it failed."
)


@click.group()
def runs() -> None:
    """Runs of a DAG. RUN is a run's id, or its logical date."""


@runs.command("list")
@click.argument("dag", required=False)
@click.option("-d", "--dag-id", hidden=True)
@click.option("--state", multiple=True, type=click.Choice([state.value for state in RunState]))
@click.option("--limit", type=click.IntRange(1), help="Only the latest so many.")
@options.date_range
@click.option("--no-backfill", is_flag=True, help="Leave out the runs of backfills.")
@options.as_json
def list_runs(
    dag: str | None,
    dag_id: str | None,
    state: tuple[str, ...],
    limit: int | None,
    first: datetime | None,
    last: datetime | None,
    no_backfill: bool,
    as_json: bool,
) -> None:
    """List a DAG's runs, or those of all DAGs, the latest first."""
    if dag is not None and dag_id is not None:
        raise click.UsageError("Name one DAG, or none.")
    dag = dag_id if dag is None else dag
    kinds = [kind for kind in RunType if not (no_backfill and kind is RunType.BACKFILL)]
    wanted = {"state": state, "run_type": kinds, "earliest": iso(first), "latest": iso(last)}
    found = Client().list("/runs" if dag is None else path("dags", dag, "runs"), limit, **wanted)
    if not as_json:
        found = [run | {"reason": console.flagged_reason(run)} for run in found]
    keys = ("run_id", "state", "logical_date", "ended_at", "reason")
    console.print_records(found, as_json, *(("dag_id", *keys) if dag is None else keys))


@runs.command()
@click.argument("dag")
@click.argument("run")
@wait_option
@options.as_json
def show(dag: str, run: str, wait: bool, as_json: bool) -> None:
    """Show a run and its tasks."""
    show_run(Client(), dag, run, wait=wait, as_json=as_json)


def show_run(client: Client, dag: str, run: str, *, wait: bool, as_json: bool) -> None:
    """Print a run. With `wait`, wait for its end first, and exit 1 if it failed."""
    route = path("dags", dag, "runs", run)
    if wait:
        looks = poll(lambda: client.get(route, detail="run"))
        next(seen for seen in looks if seen["state"] not in OPEN_RUN_STATES)
    report = client.get(route, detail="values" if as_json else "tasks")
    if as_json:
        console.print_json(report)
    else:
        console.print_run(report)
    if wait and report["state"] == RunState.FAILED:
        raise SystemExit(1)


@runs.command()
@click.argument("dag")
@click.argument("run")
@click.argument("text")
def note(dag: str, run: str, text: str) -> None:
    """Set a run's note. An empty TEXT removes it."""
    Client().call("PUT", path("dags", dag, "runs", run, "note"), {"note": text})
    click.echo(f"{'Set' if text else 'Removed'} the note of {run}.")


@runs.command()
@click.argument("dag")
@click.argument("run")
@options.as_json
def cancel(dag: str, run: str, as_json: bool) -> None:
    """Kill a run's tasks, and fail it. Its teardowns still run; cancel again to stop those."""
    effect = Client().call("POST", path("dags", dag, "runs", run, "cancel"))
    print_effect(effect, f"Cancelled {run}, and failed", as_json)


@runs.command()
@click.argument("dag")
@click.argument("run")
@click.option("--all", "everything", is_flag=True, help="Also the tasks that succeeded.")
@latest_option
@options.yes
@options.as_json
def rerun(dag: str, run: str, everything: bool, latest: bool, yes: bool, as_json: bool) -> None:
    """Run again what failed, and what could not run because of it."""
    clear_run(Client(), dag, run, {"only_failed": not everything, "latest": latest}, yes, as_json)
