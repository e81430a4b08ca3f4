"""`dags pause` and `dags unpause`."""

import sys
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands.submit import wait_until_loaded
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput

_VERSIONS = click.Choice((2, 3))
airflow_option = click.option(
    "--airflow", type=_VERSIONS, help="The version to follow, where it is only a guess."
)
_several = options.combined(
    click.argument("dag"),
    click.option(
        "--regex",
        "--treat-dag-id-as-regex",
        is_flag=True,
        help="All of yours whose id DAG matches.",
    ),
    options.yes,
    options.as_json,
)


def _chosen(client: Client, dag: str, regex: bool, yes: bool, *, paused: bool) -> list[str]:
    """Return the DAG or, with `regex`, the DAGs that match and that the user confirms."""
    if not regex:
        return [dag]
    pattern = options.parse_pattern(dag)

    def matches(right: str) -> list[str]:
        ids = (found["dag_id"] for found in client.list("/dags", paused=paused, may=right))
        return list(filter(pattern.search, ids))

    matching = matches("pause")
    if others := sorted(set(matches("read")) - set(matching)):
        names = console.first_of(others, 20)
        if not matching:
            raise BadInput(f"You may pause or unpause none of the DAGs that match: {names}.")
        console.say(f"Left out, as they are other teams': {names}.")
    if matching:
        console.confirm(f"{'Unpause' if paused else 'Pause'} {', '.join(matching)}?", yes)
    else:
        console.say(f"No {'paused' if paused else 'active'} DAG matches.")
    return matching


@click.command()
@_several
def pause(dag: str, regex: bool, yes: bool, as_json: bool) -> None:
    """Stop a DAG. Tasks that are running finish; no other task starts, and no run."""
    client, changed = Client(), []
    for dag_id in _chosen(client, dag, regex, yes, paused=False):
        changed.append(client.call("PATCH", path("dags", dag_id), {"paused": True}))
        click.echo(f"Paused {dag_id}.", err=as_json)
    if as_json:
        console.print_json(changed if regex else changed[0])


@click.command()
@_several
@airflow_option
def unpause(dag: str, regex: bool, yes: bool, as_json: bool, airflow: int | None) -> None:
    """Let a DAG's runs and its schedule go on, and say how many runs will follow."""
    client, changed = Client(), []
    details = [client.get(path("dags", d)) for d in _chosen(client, dag, regex, yes, paused=True)]
    # Every question comes first, so that a refusal leaves all of them paused.
    choices = [
        None if regex and not detail["airflow_guessed"] else airflow or _ask(detail, yes)
        for detail in details
    ]
    for detail, choice in zip(details, choices, strict=True):
        dag_id, readings = detail["dag_id"], detail["on_unpause"]
        reading = next((each for each in readings if each["airflow"] == choice), readings[0])
        changed.append(
            change(client, dag_id, choice, paused=False) | {"runs_due": reading["runs_due"]}
        )
        click.echo(f"Unpaused {dag_id}. {_what_follows(reading)}", err=as_json)
    if as_json:
        console.print_json(changed if regex else changed[0])


def _ask(detail: dict[str, Any], yes: bool) -> int | None:
    """Ask which version of Airflow the file is for, if the guess would pick the dates."""
    if len(detail["on_unpause"]) == 1:
        return None
    console.say(f"Nothing in {detail['file']} says which Airflow it is for, and here it matters:")
    for reading in detail["on_unpause"]:
        console.say(f"  As Airflow {reading['airflow']}: {_what_follows(reading)}")
    if yes or not sys.stdin.isatty():
        raise BadInput(f"Choose for {detail['dag_id']}, with --airflow 2 or --airflow 3.")
    version: int = click.prompt("Which is it for?", type=_VERSIONS, prompt_suffix=" ", err=True)
    return version


def change(client: Client, dag_id: str, airflow: int | None, **more: bool) -> dict[str, Any]:
    """Change a DAG, and return once its file has been loaded as the version that was chosen."""
    view: dict[str, Any] = client.call("PATCH", path("dags", dag_id), {"airflow": airflow, **more})
    submission = view["submission"]
    if submission and (errors := wait_until_loaded(client, submission)["errors"]):
        console.print_problems(errors, [])
        raise BadInput(f"It does not load as Airflow {airflow}, so the question is still open.")
    return view


def _what_follows(reading: dict[str, Any]) -> str:
    """Say which runs will follow when the DAG is unpaused."""
    if why := reading.get("unknown"):
        return f"Which runs will follow is not known. {why}"
    due, date = reading["runs_due"], console.short_time(reading["first_logical_date"])
    if due:
        count = "More than " * reading["more"] + console.counted(due, "run")
        return f"{count} will follow, starting with the logical date {date}."
    if date:
        at = console.short_time(reading["first_run_at"])
        return f"0 runs are due. The next is at {at} UTC, with the logical date {date}."
    return "0 runs will follow from a time schedule."
