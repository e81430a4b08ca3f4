"""`runs`: list, show, cancel, rerun."""

from typing import Any

import click

from orchestrator.cli import options, output
from orchestrator.cli.client import Client, path, poll
from orchestrator.core.states import OPEN_RUN_STATES, RunState

wait_option = click.option(
    "--wait", is_flag=True, help="Return when the run has ended; exit 1 if it failed."
)
latest_option = click.option(
    "--latest", is_flag=True, help="Move the run to the newest code.  [default: its own]"
)


@click.group()
def runs() -> None:
    """Runs of a DAG."""


@runs.command("list")
@click.argument("dag")
@click.option("--state", multiple=True, type=click.Choice([state.value for state in RunState]))
@click.option("--limit", type=click.IntRange(1), help="Only the latest so many.")
@options.as_json
def list_runs(dag: str, state: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    """List a DAG's runs, latest logical date first."""
    found = Client().list(path("dags", dag, "runs"), limit, state=state)
    if not as_json:
        found = [run | {"reason": output.flagged_reason(run)} for run in found]
    output.print_records(found, as_json, "run_id", "state", "logical_date", "ended_at", "reason")


@runs.command()
@click.argument("dag")
@click.argument("run")
@wait_option
@options.as_json
def show(dag: str, run: str, wait: bool, as_json: bool) -> None:
    """Show a run and its tasks."""
    show_run(Client(), dag, run, wait=wait, as_json=as_json)


def show_run(client: Client, dag: str, run: str, *, wait: bool, as_json: bool) -> None:
    route = path("dags", dag, "runs", run)
    if wait:
        looks = poll(lambda: client.get(route, detail="run"))
        next(seen for seen in looks if seen["state"] not in OPEN_RUN_STATES)
    report = client.get(route, detail="values" if as_json else "tasks")
    if as_json:
        output.print_json(report)
    else:
        output.print_run(report)
    if wait and report["state"] == RunState.FAILED:
        raise SystemExit(1)


@runs.command()
@click.argument("dag")
@click.argument("run")
@options.as_json
def cancel(dag: str, run: str, as_json: bool) -> None:
    """Kill a run's tasks, and fail it."""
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
    clear_tasks(dag, run, {"only_failed": not everything, "latest": latest}, yes, as_json)


def clear_tasks(dag: str, run: str, choice: dict[str, Any], yes: bool, as_json: bool) -> None:
    client, route = Client(), path("dags", dag, "runs", run, "clear")
    if not yes:
        tasks = client.call("POST", route, choice | {"dry_run": True})["tasks"]
        moving = ", and move the run to the newest code, whose new tasks will run"
        if tasks or choice["latest"]:
            output.confirm(f"Clear {_listed(tasks)}{moving * choice['latest']}?", yes)
    effect = client.call("POST", route, choice)
    print_effect(effect, "Cleared", as_json)
    if not as_json and (effect["tasks"] or choice["latest"]):
        behind = effect["version"] != effect["newest_version"]
        hint = f" The newest is {effect['newest_version']}: --latest moves the run to it." * behind
        click.echo(f"The run uses version {effect['version']} of the code.{hint}")


def print_effect(effect: dict[str, Any], done: str, as_json: bool) -> None:
    if not effect["applied"]:
        output.say("No coordinator is leading. This takes effect as soon as one is.")
    if as_json:
        output.print_json(effect)
    elif effect["applied"]:
        click.echo(f"{done} {_listed(effect['tasks'])}.")


def _listed(tasks: list[str]) -> str:
    more = f" and {len(tasks) - 20} more" if len(tasks) > 20 else ""
    return ", ".join(tasks[:20]) + more or "no task"
