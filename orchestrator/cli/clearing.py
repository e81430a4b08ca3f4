"""Clearing tasks in one run or in many, and telling what a change to a run did."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import click

from orchestrator.cli import options, output
from orchestrator.cli.client import Client, path
from orchestrator.core.states import TaskState

Choice = dict[str, Any]  # the body of a request to clear

_NAMED_TASKS = 20

latest_option = click.option(
    "--latest", is_flag=True, help="Move the run to the newest code.  [default: its own]"
)


def request_clear(client: Client, dag: str, run: str, choice: Choice) -> dict[str, Any]:
    effect: dict[str, Any] = client.call("POST", path("dags", dag, "runs", run, "clear"), choice)
    return effect


def clear_run(client: Client, dag: str, run: str, choice: Choice, yes: bool, as_json: bool) -> None:
    if not yes:
        tasks = request_clear(client, dag, run, choice | {"dry_run": True})["tasks"]
        moving = ", and move the run to the newest code, whose new tasks will run"
        if tasks or choice["latest"]:
            output.confirm(f"Clear {_listed(tasks)}{moving * choice['latest']}?", yes)
    effect = request_clear(client, dag, run, choice)
    print_effect(effect, "Cleared", as_json)
    if not as_json and (effect["tasks"] or choice["latest"]):
        behind = effect["version"] != effect["newest_version"]
        hint = f" The newest is {effect['newest_version']}: --latest moves the run to it." * behind
        click.echo(f"The run uses version {effect['version']} of the code.{hint}")


def clear_runs(
    client: Client, dag: str, choices: Mapping[str, Choice], yes: bool, as_json: bool
) -> None:
    """Every run is asked before any changes, so that a refusal changes nothing."""
    previews = {
        run: request_clear(client, dag, run, choice | {"dry_run": True})["tasks"]
        for run, choice in choices.items()
    }
    touched = {run: tasks for run, tasks in previews.items() if tasks}
    if touched and not yes:
        rows = ((run, _listed(tasks)) for run, tasks in touched.items())
        output.print_table(("run id", "tasks"), rows, err=True)
        output.confirm("Clear these?", yes)
    effects = {run: request_clear(client, dag, run, choices[run]) for run in touched}
    if as_json:
        output.print_json([{"run_id": run, **effect} for run, effect in effects.items()])
        return
    for run, effect in effects.items():
        print_effect(effect, f"In {run}, cleared", as_json)
    if not effects:
        click.echo("No task of any run matches.")


def tasks_matching(
    client: Client, dag: str, run: str, pattern: re.Pattern[str], latest: bool
) -> list[str]:
    if latest:
        names = client.get(path("dags", dag))["tasks"]
    else:
        tasks = client.get(path("dags", dag, "runs", run), detail="tasks")["tasks"]
        names = [name for name, task in tasks.items() if task["state"] != TaskState.REMOVED]
    return sorted(filter(pattern.search, {options.split_index(name, None)[0] for name in names}))


def print_effect(effect: dict[str, Any], done: str, as_json: bool) -> None:
    if not effect["applied"]:
        output.say("No coordinator is leading. This takes effect as soon as one is.")
    if as_json:
        output.print_json(effect)
    elif effect["applied"]:
        click.echo(f"{done} {_listed(effect['tasks'])}.")


def _listed(tasks: Sequence[str]) -> str:
    return output.first_of(tasks, _NAMED_TASKS) or "no task"
