"""`failures`: list them by cause, and rerun a group."""

from collections.abc import Mapping
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands.clearing import latest_option, listed_tasks, side_effects
from orchestrator.cli.output import console
from orchestrator.cli.output.console import counted
from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.spans import USUAL_SPAN
from orchestrator.core.wording import shortened

_CAUSE_CHARS = 300
_NAMED_DAGS = 5
_team_option = click.option("--team", help="Only this team's DAGs.")


@click.group()
def failures() -> None:
    """The failed tasks of all DAGs, grouped by cause."""


@failures.command("list")
@click.option(
    "--since", default=USUAL_SPAN, show_default=True, help="Such as 90m or 7d, or a date."
)
@_team_option
@options.as_json
def list_failures(since: str, team: str | None, as_json: bool) -> None:
    """List the groups, the largest first."""
    groups = Client().get("/failures", since=since, team=team)
    if as_json:
        console.print_json(groups)
    else:
        click.echo("\n\n".join(map(_describe, groups)) or "No task has failed in that time.")


@failures.command()
@click.argument("group_id", metavar="ID")
@_team_option
@latest_option
@options.yes
@options.as_json
def rerun(group_id: str, team: str | None, latest: bool, yes: bool, as_json: bool) -> None:
    """Clear one group's tasks, with what lies below them."""
    client, route = Client(), path("failures", group_id, "rerun")
    wish: dict[str, Any] = {"latest": latest}
    if not yes:
        preview = client.call("POST", route, wish | {"dry_run": True}, team=team)
        _print_runs(preview, latest, err=True)
        moving = ", on the newest code" if latest else ""
        console.confirm(f"Clear {_extent(preview)}{moving}?", yes)
        wish["preview"] = preview["preview"]
    batch = client.call("POST", route, wish, team=team)
    if as_json:
        console.print_json(batch)
    elif yes:
        _print_runs(batch, latest, err=False)
    if not batch["applied"]:
        console.say("No coordinator is leading. This takes effect as soon as one is.")
    elif not as_json:
        click.echo(f"Cleared {_extent(batch)}.")
    if refused := [run for run in batch["runs"] if run["refusal"]]:
        names = console.first_of([f"{r['dag_id']} {r['run_id']}" for r in refused], _NAMED_DAGS)
        raise BadInput(f"Not cleared: {names}. {refused[0]['refusal']}")


def _describe(group: Mapping[str, Any]) -> str:
    dag_ids = list(dict.fromkeys(task["dag_id"] for task in group["tasks"]))
    extent = f"{counted(group['count'], 'task')} in {counted(len(dag_ids), 'DAG')}"
    lines = [
        f"{group['id']}  {extent}, since {console.short_time(group['first_at'])} UTC",
        shortened(group["cause"], _CAUSE_CHARS),
        f"In {console.first_of(dag_ids, _NAMED_DAGS)}.",
    ]
    if code := group["began_with"]:
        lines.append(f"It began with version {code['version']} of {code['team']}/{code['bundle']}.")
    if at := group["succeeded_at"]:
        lines.append(f"Its first task has succeeded since, at {console.short_time(at)} UTC.")
    return "\n  ".join(map(console.one_line, lines))


def _print_runs(batch: Mapping[str, Any], latest: bool, *, err: bool) -> None:
    rows = (
        (run["dag_id"], run["run_id"], listed_tasks(run["tasks"]), " ".join(side_effects(run)))
        for run in batch["runs"]
    )
    console.print_table(("dag id", "run id", "tasks", "note"), rows, err=err)
    for remark in batch["remarks"]:
        console.say(remark)
    if not latest and any(run["outdated"] for run in batch["runs"]):
        console.say("There is newer code than some of these runs use: --latest moves them to it.")


def _extent(batch: Mapping[str, Any]) -> str:
    cleared = [run for run in batch["runs"] if not run["refusal"]]
    tasks = sum(len(run["tasks"]) for run in cleared)
    return f"{counted(tasks, 'task')} in {counted(len(cleared), 'run')}"
