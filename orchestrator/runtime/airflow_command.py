"""The `airflow` command inside a task. It asks the task's worker, so it has the task's rights."""

import json
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click
import yaml

from orchestrator.authoring import current
from orchestrator.authoring.config.variables import Variable, VariableNotFound
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.validation import parse_conf, parse_moment
from orchestrator.protocol.questions import TriggerRun

_verbose = click.option("-v", "--verbose", is_flag=True, expose_value=False)
_as_json = click.option("-j", "--json", "as_json", is_flag=True)


@click.group()
def airflow() -> None:
    """The commands of Airflow that work inside a task."""


@airflow.command()
def version() -> None:
    click.echo(import_module("airflow").__version__)


@airflow.group()
def dags() -> None:
    pass


@dags.command()
@click.argument("dag_id")
@click.option("-c", "--conf", default="{}")
@click.option("-r", "--run-id")
@click.option("-e", "-l", "--exec-date", "--logical-date", "date")
@click.option("--no-replace-microseconds", "exact", is_flag=True)
@click.option("-o", "--output", type=click.Choice(["table", "plain", "json", "yaml"]))
@_verbose
def trigger(
    dag_id: str, conf: str, run_id: str | None, date: str | None, exact: bool, output: str | None
) -> None:
    moment = parse_moment(date) if date else None
    if moment and not exact:
        moment = moment.replace(microsecond=0)
    run = current.supervisor().ask(TriggerRun(dag_id, run_id, moment, json.dumps(parse_conf(conf))))
    row = {
        "conf": json.loads(run.conf),
        "dag_id": run.dag_id,
        "dag_run_id": run.run_id,
        "logical_date": str(run.logical_date),
        "run_type": run.run_type.value,
        "state": run.state.value,
    }
    if output in ("json", "yaml"):
        click.echo(json.dumps([row]) if output == "json" else yaml.safe_dump([row]))
    else:
        click.echo("\n".join(" | ".join(map(str, line)) for line in (row, row.values())))


@airflow.group()
def variables() -> None:
    pass


@variables.command("get")
@click.argument("key")
@click.option("-d", "--default")
@_as_json
@_verbose
def get_variable(key: str, default: str | None, as_json: bool) -> None:
    fallback: dict[str, Any] = {} if default is None else {"default": default}
    click.echo(Variable.get(key, deserialize_json=as_json, **fallback))


@variables.command("set", context_settings={"ignore_unknown_options": True})  # as in -5
@click.argument("key")
@click.argument("value")
@click.option("--description")
@_as_json
@_verbose
def set_variable(key: str, value: str, description: str | None, as_json: bool) -> None:
    Variable.set(key, value, description, serialize_json=as_json)
    click.echo(f"Variable {key} created")


@variables.command("delete")
@click.argument("key")
@_verbose
def delete_variable(key: str) -> None:
    Variable.delete(key)
    click.echo(f"Variable {key} deleted")


def refusal_of(words: Sequence[str]) -> str | None:
    """Why `airflow` with these arguments does not work, unless it does."""
    served = [
        [name, *([inner] if inner else [])]
        for name, command in airflow.commands.items()
        for inner in getattr(command, "commands", [None])
    ]
    if any(list(words[: len(each)]) == each for each in served):
        return None
    return (
        f"`{' '.join(['airflow', *words[:2]])}` does not work in a task; only these do: "
        f"{', '.join(' '.join(each) for each in served)}. Use the `orchestrator` command or the "
        "REST API, with a token of its own."
    )


def main() -> None:
    if "--help" not in sys.argv and (refusal := refusal_of(sys.argv[1:])):
        sys.exit(refusal)
    try:
        airflow(prog_name="airflow")
    except (OrchestratorError, AirflowException, VariableNotFound, json.JSONDecodeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
