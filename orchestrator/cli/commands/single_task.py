"""`tasks test` and `tasks replay`: one task by itself, on this machine."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.commands.local import INTERRUPTED, dags_path, loading_options, post_mortem
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.cli.local.alone import Ended

_xcom = click.option(
    "--xcom",
    "xcoms",
    multiple=True,
    metavar="TASK=JSON",
    help="What another task is to have returned. TASK:KEY names another of its XComs.",
)


@click.command()
@click.argument("dag")
@click.argument("task")
@click.argument("date", type=options.DATE, required=False)
@dags_path()
@click.option(
    "-c", "--conf", "-t", "--task-params", type=options.CONF, help="The run's conf and params."
)
@click.option("--env-vars", type=options.CONF, help="For the task's environment: a JSON object.")
@options.map_index
@_xcom
@post_mortem
@loading_options
@options.as_json
def test(
    dag: str,
    task: str,
    date: datetime | None,
    path: Path,
    conf: Any,
    env_vars: dict[str, Any] | None,
    map_index: int | None,
    xcoms: tuple[str, ...],
    pdb: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Run one task once, without servers. It ignores its dependencies and records nothing.

    It reads the values of other tasks from the DAG's last local run.
    """
    task, map_index = options.split_index(task, map_index)
    try:
        os.environ.update({name: str(value) for name, value in (env_vars or {}).items()})
    except (ValueError, OSError) as error:
        raise BadInput(f"--env-vars: {error}.") from None
    from orchestrator.cli.local import loading
    from orchestrator.cli.local.terminal import Terminal

    terminal = Terminal(err=as_json, post_mortem=pdb)
    with loading.load_bundle(path, loading.LoadOptions(**how), terminal) as loaded:
        from orchestrator.cli import bundle_files
        from orchestrator.cli.local import alone

        engine, spec = loaded.engine, loading.choose_dag(loaded.report, dag, path)
        index = max(0, map_index or 0) if alone.task_of(spec, task).mapped_by else -1
        ended = alone.test(
            engine, spec, engine.trigger(dag, date, conf), task, index, xcoms, terminal
        )
        if ended.result["state"] == "failed":
            engine.settings.say_missing([ended.result.get("reason", "")])
            if loaded.selection:
                bundle_files.say_left_out(loaded.selection)
    _report(ended, ended.result, as_json)


@click.command()
@click.argument("dag")
@click.argument("run")
@click.argument("task")
@options.map_index
@options.attempt
@click.option(
    "--dags", "path", type=options.EXISTING, help="Run this code, and not the one that ran."
)
@post_mortem
@_xcom
@click.option("-c", "--conf", type=options.CONF, help="Entries to replace in the run's conf.")
@loading_options
@options.as_json
def replay(
    dag: str,
    run: str,
    task: str,
    map_index: int | None,
    attempt: int | None,
    path: Path | None,
    pdb: bool,
    xcoms: tuple[str, ...],
    conf: dict[str, Any] | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Run a task of a cluster's run here, with the code and the inputs that it had.

    It changes nothing on the cluster, and calls no callback. Connections and Variables are those
    of this machine: the files that you name, and AIRFLOW_CONN_* and AIRFLOW_VAR_*.
    """
    if path is None and (how["root"] or how["include"] or how["airflow"] or how["upgrade"]):
        raise click.UsageError("--root, --include, --airflow and --upgrade go with --dags.")
    from orchestrator.cli.local.loading import LoadOptions
    from orchestrator.cli.local.terminal import Terminal
    from orchestrator.cli.replay.remote_try import RemoteTry
    from orchestrator.cli.replay.replaying import replay_try

    remote = RemoteTry(dag, run, *options.split_index(task, map_index), attempt)
    terminal = Terminal(err=as_json, post_mortem=pdb)
    ended = replay_try(remote, path, LoadOptions(**how), conf or {}, xcoms, terminal)
    _report(ended, {"return_value": None, "reason": None, **ended.result}, as_json)


def _report(ended: "Ended", document: object, as_json: bool) -> None:
    result = ended.result
    reason = f": {console.one_line(result['reason'])}" if "reason" in result else ""
    returned = (
        f", and returned {result['return_value']!r:.1000}" if "return_value" in result else ""
    )
    sentence = f"{ended.name} ended as {result['state']}{reason}{returned}"
    console.print_result(document, as_json, sentence)
    has_failed = result["state"] not in ("success", "skipped")
    raise SystemExit(INTERRUPTED if ended.was_interrupted else has_failed)
