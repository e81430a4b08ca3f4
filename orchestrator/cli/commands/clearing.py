"""What `tasks clear`, `tasks mark` and `runs rerun` share: preview, ask, apply, and report."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput
from orchestrator.core.states import TaskState

Choice = dict[str, Any]  # the body of a request to clear or mark

_NAMED_TASKS = 20
_SIDE_EFFECTS = {
    "added": "New in the newer code",
    "removed": "Not in the newer code, so removed",
    "released": "Going on below it",
    "teardowns": "Teardowns that still run, unless you cancel again",
}

latest_option = click.option(
    "--latest", is_flag=True, help="Move the run to the newest code.  [default: its own]"
)


def request_clear(client: Client, dag: str, run: str, choice: Choice) -> dict[str, Any]:
    effect: dict[str, Any] = client.call("POST", path("dags", dag, "runs", run, "clear"), choice)
    return effect


def clear_run(client: Client, dag: str, run: str, choice: Choice, yes: bool, as_json: bool) -> None:
    """Clear tasks in one run. Unless `yes`, show a preview and ask first."""
    if not yes:
        preview = request_clear(client, dag, run, choice | {"dry_run": True})
        choice = choice | {"preview": preview["preview"]}
        if preview["tasks"] or choice["latest"]:
            for line in (*side_effects(preview), *_newer_code(preview)):
                console.say(line)
            moving = f", and move the run to version {preview['version']}, the newest"
            console.confirm(
                f"Clear {listed_tasks(preview['tasks'])}{moving * choice['latest']}?", yes
            )
    effect = request_clear(client, dag, run, choice)
    print_effect(effect, "Cleared", as_json)
    if effect["tasks"] or choice["latest"]:
        own = [] if as_json else [f"The run uses version {effect['version']} of the code."]
        for line in _newer_code(effect) or own:
            click.echo(line, err=as_json)


def clear_runs(
    client: Client, dag: str, choices: Mapping[str, Choice], yes: bool, as_json: bool
) -> None:
    """Clear tasks in several runs. All are previewed first, so a bad choice changes nothing."""
    previews = {
        run: request_clear(client, dag, run, choice | {"dry_run": True})
        for run, choice in choices.items()
    }
    touched = {run: preview for run, preview in previews.items() if preview["tasks"]}
    if touched and not yes:
        rows = (
            (run, listed_tasks(seen["tasks"]), " ".join([*side_effects(seen), *_newer_code(seen)]))
            for run, seen in touched.items()
        )
        console.print_table(("run id", "tasks", "note"), rows, err=True)
        console.confirm("Clear these?", yes)
    effects = []
    for run, preview in touched.items():
        agreed = {} if yes else {"preview": preview["preview"]}
        try:
            effect = request_clear(client, dag, run, choices[run] | agreed)
        except BadInput as refusal:
            raise BadInput(f"Stopped at {run}. {refusal}") from None
        effects.append({"run_id": run, **effect})
        if not as_json:
            print_effect(effect, f"In {run}, cleared", as_json)
    if as_json:
        console.print_json(effects)
    elif not effects:
        click.echo("No task of any run matches.")
    if any(map(_newer_code, effects)):
        console.say("There is newer code than some of these runs use: --latest moves them to it.")


def mark_tasks(
    client: Client, dag: str, run: str, choice: Choice, yes: bool, as_json: bool
) -> None:
    """Mark tasks. At a terminal it asks first, if the mark lets other tasks start."""
    route = path("dags", dag, "runs", run, "mark")
    if not yes and sys.stdin.isatty():
        preview = client.call("POST", route, choice | {"dry_run": True})
        choice = choice | {"preview": preview["preview"]}
        if preview["released"]:
            console.say("\n".join(side_effects(preview)))
            console.confirm(f"Mark {listed_tasks(preview['tasks'])} as {choice['state']}?", yes)
    print_effect(client.call("POST", route, choice), f"Marked as {choice['state']}:", as_json)


def tasks_matching(
    client: Client, dag: str, run: str, pattern: re.Pattern[str], latest: bool
) -> list[str]:
    """Return the task ids that match, in the run's code or with `latest` in the newest."""
    if latest:
        names = client.get(path("dags", dag))["tasks"]
    else:
        tasks = client.get(path("dags", dag, "runs", run), detail="tasks")["tasks"]
        names = [name for name, task in tasks.items() if task["state"] != TaskState.REMOVED]
    return sorted(filter(pattern.search, {options.split_index(name, None)[0] for name in names}))


def print_effect(effect: dict[str, Any], done: str, as_json: bool) -> None:
    if not effect["applied"]:
        console.say("No coordinator is leading. This takes effect as soon as one is.")
    if as_json:
        console.print_json(effect)
    elif effect["applied"]:
        click.echo("\n".join([f"{done} {listed_tasks(effect['tasks'])}.", *side_effects(effect)]))


def side_effects(effect: Mapping[str, Any]) -> list[str]:
    named = [
        f"{lead}: {listed_tasks(effect[key])}."
        for key, lead in _SIDE_EFFECTS.items()
        if effect.get(key)
    ]
    linked = [
        f"Through a marker, also in {run['dag_id']} {run['run_id']}: {listed_tasks(run['tasks'])}."
        for run in effect["linked"]
    ]
    return [*named, *linked, *effect["unfollowed"], *effect.get("consequences", ())]


def _newer_code(effect: Mapping[str, Any]) -> list[str]:
    own, newest = effect["version"], effect["newest_version"]
    hint = f"The newest is {newest}: --latest moves the run to it."
    return [f"The run uses version {own} of the code. {hint}"] if own != newest else []


def listed_tasks(tasks: Sequence[str]) -> str:
    return console.first_of(tasks, _NAMED_TASKS) or "no task"
