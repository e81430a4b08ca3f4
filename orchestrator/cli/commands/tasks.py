"""`tasks`: one task in one run."""

import codecs
import re
from datetime import datetime
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path, poll
from orchestrator.cli.commands import clearing
from orchestrator.cli.commands.single_task import replay, test
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.spec.sizes import format_size
from orchestrator.core.wording import shortened

_one_task = options.combined(
    click.argument("dag"), click.argument("run"), click.argument("task"), options.map_index
)
_downstream = click.option("-d", "--downstream", is_flag=True, help="And every task below it.")


@click.group(commands=[test, replay])
def tasks() -> None:
    """Tasks in a run. RUN may be a logical date, and TASK one index of a mapped task: load[2]."""


@tasks.command("list")
@click.argument("dag")
@options.as_json
def list_tasks(dag: str, as_json: bool) -> None:
    """Print the ids of a DAG's tasks. `dags show` draws them."""
    found = Client().get(path("dags", dag))["tasks"]
    records = [{"task_id": name, **found[name]} for name in sorted(found)]
    console.print_result(records, as_json, "\n".join(sorted(found)))


def locate(dag: str, run: str, task: str, index: int | None) -> tuple[str, dict[str, Any]]:
    """Return the route and the query that name one task instance."""
    task, index = options.split_index(task, index)
    return path("dags", dag, "runs", run, "tasks", task), {"map_index": index}


@tasks.command()
@_one_task
@options.attempt
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the try has ended.")
def logs(
    dag: str, run: str, task: str, map_index: int | None, attempt: int | None, follow: bool
) -> None:
    """Print a task's log."""
    client, (route, query) = Client(), locate(dag, run, task, map_index)
    query["attempt"], query["whole"] = attempt, not follow
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    for page in poll(lambda: client.request("GET", f"{route}/log", params=query), slowest=0.5):
        click.echo(decode(page.content), nl=False)
        query["attempt"] = int(page.headers["X-Attempt"]) or None
        query["after"] = page.headers["X-Cursor"]
        if page.headers["X-Log"] == "end" or (page.headers["X-Log"] == "open" and not follow):
            break
    if query["attempt"] is None:
        console.say("It has no log, as it has not run.")
        console.say("\n".join(client.get(f"{route}/explanation", **query)["explanation"]))


@tasks.command()
@_one_task
@options.as_json
def show(dag: str, run: str, task: str, map_index: int | None, as_json: bool) -> None:
    """Show every try of a task, its rendered fields, its XComs and its links."""
    route, query = locate(dag, run, task, map_index)
    detail = Client().get(route, **query)
    if as_json:
        console.print_json(detail)
        return
    click.echo(f"{task}: {detail['state']}")
    console.print_note("Note", detail.get("note"))
    click.echo()
    keys = ("number", "outcome", "worker", "started_at", "ended_at", "memory", "cpu", "reason")
    console.print_records([each | _usage(each) for each in detail["attempts"]], False, *keys)
    for heading, values in (("field", detail["rendered"]), ("xcom", detail["xcom"])):
        if values:
            click.echo()
            console.print_table(
                (heading, "value"), ((k, shortened(str(v), 500)) for k, v in values.items())
            )
    if links := detail["links"]:
        click.echo()
        console.print_table(("link", "url"), links.items())


def _usage(attempt: dict[str, Any]) -> dict[str, str | None]:
    if (peak := attempt["peak_memory_bytes"]) is None:
        return {"memory": None, "cpu": None}
    return {"memory": format_size(peak), "cpu": f"{attempt['cpu_seconds']:.2f} s"}


@tasks.command()
@_one_task
@click.argument("text")
def note(dag: str, run: str, task: str, map_index: int | None, text: str) -> None:
    """Set the note of a task in a run. An empty TEXT removes it."""
    route, query = locate(dag, run, task, map_index)
    Client().request("PUT", f"{route}/note", params=query, json={"note": text})
    click.echo(f"{'Set' if text else 'Removed'} the note of {task}.")


@tasks.command()
@_one_task
@options.as_json
def explain(dag: str, run: str, task: str, map_index: int | None, as_json: bool) -> None:
    """Say why a task is in its state."""
    route, query = locate(dag, run, task, map_index)
    answer = Client().get(f"{route}/explanation", **query)
    console.print_result(answer, as_json, "\n".join(map(console.one_line, answer["explanation"])))


@tasks.command()
@click.argument("dag")
@click.argument("run", required=False)
@click.argument("task", required=False)
@options.map_index
@click.option("-t", "--task-regex", "pattern", type=options.PATTERN, help="In place of TASK.")
@options.date_range
@_downstream
@click.option("-u", "--upstream", is_flag=True, help="And every task above it.")
@click.option("-f", "--only-failed", is_flag=True, help="Of those, only the ones that failed.")
@click.option("-r", "--only-running", is_flag=True, help="Of those, only the ones that run.")
@clearing.latest_option
@options.yes
@options.as_json
def clear(
    dag: str,
    run: str | None,
    task: str | None,
    pattern: re.Pattern[str] | None,
    first: datetime | None,
    last: datetime | None,
    yes: bool,
    as_json: bool,
    **choice: Any,
) -> None:
    """Run a task, or a whole group, again. If it is running, it is killed first.

    Without RUN, it clears every run from --from to --to, as Airflow's command does.
    """
    if run is not None and (first or last):
        raise click.UsageError("Give RUN, or --from and --to; not both.")
    if run is not None and (task is None) == (pattern is None):
        raise click.UsageError("Give either TASK or --task-regex. `runs rerun` clears a whole run.")
    client = Client()

    def choice_in(run: str) -> clearing.Choice:
        if pattern:
            names = clearing.tasks_matching(client, dag, run, pattern, choice["latest"])
            return choice | {"task": names}
        if task is None:
            return choice
        name, index = options.split_index(task, choice["map_index"])
        return choice | {"task": name, "map_index": index}

    if run is not None:
        clearing.clear_run(client, dag, run, choice_in(run), yes, as_json)
        return
    found = client.list(path("dags", dag, "runs"), earliest=iso(first), latest=iso(last))
    choices = {each["run_id"]: choice_in(each["run_id"]) for each in reversed(found)}
    clearing.clear_runs(client, dag, choices, yes, as_json)


_STATES = click.Choice(["success", "failed", "skipped"], case_sensitive=False)


@tasks.command()
@_one_task
@click.argument("state", type=_STATES, required=False)
@click.option("--state", "state_option", type=_STATES, hidden=True)
@_downstream
@options.yes
@options.as_json
def mark(
    dag: str,
    run: str,
    task: str,
    map_index: int | None,
    state: str | None,
    state_option: str | None,
    downstream: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Set the state of a task or a whole group. If it is running, it is killed."""
    if (state := state or state_option) is None:
        raise BadInput("Name the state: success, failed or skipped.")
    task, map_index = options.split_index(task, map_index)
    body = {"task": task, "map_index": map_index, "downstream": downstream, "state": state}
    clearing.mark_tasks(Client(), dag, run, body, yes, as_json)
