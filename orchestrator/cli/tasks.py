"""`tasks`: one task in one run."""

import codecs
from typing import Any

import click

from orchestrator.cli import options, output
from orchestrator.cli.client import Client, path, poll
from orchestrator.cli.local import test
from orchestrator.cli.runs import clear_tasks, latest_option, print_effect
from orchestrator.core.errors import BadInput

_one_task = options.combined(
    click.argument("dag"), click.argument("run"), click.argument("task"), options.map_index
)
_downstream = click.option("-d", "--downstream", is_flag=True, help="And every task below it.")


@click.group(commands=[test])
def tasks() -> None:
    """Tasks in a run. Name one index of a mapped task as TASK[INDEX]."""


def _locate(dag: str, run: str, task: str, index: int | None) -> tuple[str, dict[str, Any]]:
    task, index = options.split_index(task, index)
    return path("dags", dag, "runs", run, "tasks", task), {"map_index": index}


@tasks.command()
@_one_task
@click.option(
    "--attempt", "--try", "--try-number", type=click.IntRange(1), help="[default: the latest]"
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the try has ended.")
def logs(
    dag: str, run: str, task: str, map_index: int | None, attempt: int | None, follow: bool
) -> None:
    """Print a task's log."""
    client, (route, query) = Client(), _locate(dag, run, task, map_index)
    query["attempt"] = attempt
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    for page in poll(lambda: client.request("GET", f"{route}/log", params=query), slowest=0.5):
        click.echo(decode(page.content), nl=False)
        query["attempt"] = int(page.headers["X-Attempt"]) or None
        query["after"] = page.headers["X-Cursor"]
        if page.headers["X-Log"] == "end" or (page.headers["X-Log"] == "open" and not follow):
            break
    if query["attempt"] is None:
        output.say("It has no log, as it has not run.")
        output.say("\n".join(client.get(f"{route}/explanation", **query)["explanation"]))


@tasks.command()
@_one_task
@options.as_json
def show(dag: str, run: str, task: str, map_index: int | None, as_json: bool) -> None:
    """Show every try of a task, its rendered fields and its XComs."""
    route, query = _locate(dag, run, task, map_index)
    detail = Client().get(route, **query)
    if as_json:
        output.print_json(detail)
        return
    click.echo(f"{task}: {detail['state']}\n")
    keys = ("number", "outcome", "worker", "started_at", "ended_at", "reason")
    output.print_records(detail["attempts"], False, *keys)
    for heading, values in (("field", detail["rendered"]), ("xcom", detail["xcom"])):
        if values:
            click.echo()
            output.print_table((heading, "value"), ((k, str(v)[:500]) for k, v in values.items()))


@tasks.command()
@_one_task
@options.as_json
def explain(dag: str, run: str, task: str, map_index: int | None, as_json: bool) -> None:
    """Say why a task is in its state."""
    route, query = _locate(dag, run, task, map_index)
    answer = Client().get(f"{route}/explanation", **query)
    if as_json:
        output.print_json(answer)
    else:
        click.echo("\n".join(map(output.one_line, answer["explanation"])))


@tasks.command()
@_one_task
@_downstream
@click.option("-f", "--only-failed", is_flag=True, help="Of those, only the ones that failed.")
@latest_option
@options.yes
@options.as_json
def clear(
    dag: str, run: str, task: str, map_index: int | None, yes: bool, as_json: bool, **choice: bool
) -> None:
    """Run a task, or a whole group, again. If it is running, it is killed first."""
    task, map_index = options.split_index(task, map_index)
    clear_tasks(dag, run, {"task": task, "map_index": map_index, **choice}, yes, as_json)


_STATES = click.Choice(["success", "failed", "skipped"], case_sensitive=False)


@tasks.command()
@_one_task
@click.argument("state", type=_STATES, required=False)
@click.option("--state", "state_option", type=_STATES, hidden=True)
@_downstream
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
@options.as_json
def mark(
    dag: str,
    run: str,
    task: str,
    map_index: int | None,
    state: str | None,
    state_option: str | None,
    downstream: bool,
    as_json: bool,
) -> None:
    """Set the state of a task or a whole group. If it is running, it is killed."""
    if (state := state or state_option) is None:
        raise BadInput("Name the state: success, failed or skipped.")
    task, map_index = options.split_index(task, map_index)
    body = {"task": task, "map_index": map_index, "downstream": downstream, "state": state}
    effect = Client().call("POST", path("dags", dag, "runs", run, "mark"), body)
    print_effect(effect, f"Marked as {state}:", as_json)
