"""`approvals`: the tasks that wait for a person."""

import json
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.output import console
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.wording import shortened

_one_task = options.combined(click.argument("dag"), click.argument("run"), click.argument("task"))


@click.group()
def approvals() -> None:
    """Tasks that wait for a person. RUN may be a logical date, and TASK an index: review[2]."""


@approvals.command("list")
@click.argument("dag", required=False)
@options.as_json
def list_approvals(dag: str | None, as_json: bool) -> None:
    """List the requests that wait, oldest first."""
    found = Client().list("/approvals", dag_id=dag)
    if as_json or not found:
        console.print_result(found, as_json, "No task waits for a person.")
        return
    rows = (
        (
            each["dag_id"],
            each["run_id"],
            instance_name(each["task_id"], each["map_index"]),
            shortened(each["subject"], 60),
            each["options"],
            [user["name"] for user in each["assigned_users"]],
            console.short_time(each["timeout_at"]),
        )
        for each in found
    )
    console.print_table(("dag", "run", "task", "subject", "options", "for", "times out"), rows)


@approvals.command()
@_one_task
@options.map_index
@options.as_json
def show(dag: str, run: str, task: str, map_index: int | None, as_json: bool) -> None:
    """Show all that a task asks, and the answer if there is one."""
    asked = _call("GET", dag, run, task, map_index)
    lines = [asked["subject"], "", *(asked["body"] or "").splitlines(), ""]
    several = " (one or more)" * asked["multiple"]
    lines.append(f"Options{several}: {console.one_line(asked['options'])}")
    for name, param in asked["params"].items():
        about = (param["description"], param["schema"] and json.dumps(param["schema"]))
        lines.append(
            "  ".join([f"Param {name} = {json.dumps(param['default'])}", *filter(None, about)])
        )
    if reply := asked["answer"]:
        chosen = console.one_line(reply["options"]) or "nothing"
        lines.append(f"{reply['by'] or 'Its timeout'} chose {chosen} at {reply['at']}.")
    elif not asked["open"]:
        lines.append("The task no longer waits for this answer.")
    console.print_result(asked, as_json, "\n".join(map(console.one_line, lines)))


@approvals.command()
@_one_task
@click.argument("chosen", metavar="OPTION...", nargs=-1, required=True)
@options.map_index
@click.option("--params", type=options.JSON_OBJECT, help="Those left out keep their defaults.")
@options.as_json
def answer(
    dag: str,
    run: str,
    task: str,
    chosen: tuple[str, ...],
    map_index: int | None,
    params: dict[str, Any] | None,
    as_json: bool,
) -> None:
    """Answer a task's request, with several options if it takes them."""
    answered = _call("POST", dag, run, task, map_index, {"options": chosen, "params": params or {}})
    console.print_result(answered, as_json, f"Answered {task}: {console.one_line(chosen)}.")


def _call(method: str, dag: str, run: str, task: str, index: int | None, body: Any = None) -> Any:
    task, index = options.split_index(task, index)
    route = path("dags", dag, "runs", run, "tasks", task, "approval")
    return Client().call(method, route, body, map_index=index)
