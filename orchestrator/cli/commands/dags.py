"""`dags`: DAGs on a cluster."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands.backfill import backfill
from orchestrator.cli.commands.pausing import pause, unpause
from orchestrator.cli.commands.runs import show_run, wait_option
from orchestrator.cli.output import console, graph_text
from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.json_views import iso

_FORMATS = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".dot": "dot", ".gv": "dot"}
_DELETING_SECONDS = 3600  # a million task instances take minutes
_dag = click.argument("dag")


@click.group(commands=[backfill, pause, unpause])
def dags() -> None:
    """DAGs on a cluster."""


@dags.command("list")
@click.option("--search", help="Part of the id.")
@click.option("--tag")
@click.option("--team")
@click.option("--bundle", "-B", "--bundle-name")
@click.option("--removed", is_flag=True, help="Also those that their bundle no longer holds.")
@options.as_json
def list_dags(as_json: bool, **filters: Any) -> None:
    """List DAGs."""
    keys = ("dag_id", "paused", "schedule", "next_run", "team", "bundle", "version", "problem")
    console.print_records(Client().list("/dags", **filters), as_json, *keys)


@dags.command()
@_dag
@click.option(
    "-s",
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the graph to a .svg, .mmd (Mermaid) or .dot file.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(sorted(set(_FORMATS.values()))),
    help="Print only the graph, in this format; or save it so, whatever the file's name.",
)
@options.as_json
def show(dag: str, save: Path | None, kind: str | None, as_json: bool) -> None:
    """Show a DAG, and draw its graph."""
    if save or kind:
        if as_json:
            raise BadInput("--json does not go with --save or --format.")
        _export_graph(dag, save, kind)
        return
    detail = Client().get(path("dags", dag))
    if as_json:
        console.print_json(detail)
        return
    facts = {
        "Source": "{file} in {team}/{bundle}, version {version}".format_map(detail),
        "Follows": f"Airflow {detail['airflow']}, because {detail['airflow_reason']}",
        "Schedule": f"{detail['schedule'] or 'none'}{' (paused)' * detail['paused']}",
        "Next run": console.short_time(detail["next_run"]),
        "About": detail["description"],
        "Problem": detail["problem"],
    }
    click.echo("".join(f"{k:<9} {console.one_line(v)}\n" for k, v in facts.items() if v))
    _print_graph(detail["tasks"])


def _print_graph(tasks: dict[str, Any]) -> None:
    rows = graph_text.draw({name: task["upstream"] for name, task in tasks.items()})
    width = max((len(lines) for lines, _ in rows), default=0)
    longest = max(map(console.width_of, tasks), default=0)
    for lines, name in rows:
        if name is None:
            click.echo(lines.rstrip())
            continue
        task = tasks[name]
        notes = [task["operator"]]
        notes += [task["trigger_rule"]] * (task["trigger_rule"] != "all_success")
        notes += [f"retries={task['retries']}"] * bool(task["retries"])
        if task["upstream"] and not lines:
            notes.append(f"after {console.one_line(task['upstream'])}")
        gap = " " * (longest - console.width_of(name))
        click.echo(
            f"{lines:<{width}} {name}{gap}  {click.style(console.one_line(notes), dim=True)}"
        )


def _export_graph(dag: str, file: Path | None, kind: str | None) -> None:
    if file and not (kind := kind or _FORMATS.get(file.suffix.lower())):
        raise BadInput(f"{file.name} must end in one of {', '.join(_FORMATS)}; or pass --format.")
    drawn = Client().request("GET", path("dags", dag, "graph"), params={"format": kind}).content
    if file is None:
        click.echo(drawn, nl=False)
        return
    try:
        file.write_bytes(drawn)
    except OSError as error:
        raise BadInput(f"Cannot write {file}: {error.strerror}.") from None
    console.say(f"Wrote {file}.")


@dags.command()
@_dag
@click.option("-r", "--run-id", help="[default: manual__ and the time]")
@options.date
@options.no_date
@options.conf
@click.option("--note", help="A note on the run.")
@wait_option
@options.ignored_flags("--no-replace-microseconds")
@options.as_json
def trigger(
    dag: str,
    run_id: str | None,
    date: datetime | None,
    no_date: bool,
    conf: Any,
    note: str | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Start a run, also of a paused DAG."""
    if date and no_date:
        raise click.UsageError("Give --date or --no-date, not both.")
    client = Client()
    body = {"run_id": run_id, "logical_date": iso(date), "conf": conf}
    # Only if they are given, as a server of an earlier version would refuse them.
    body |= {key: value for key, value in (("no_date", no_date), ("note", note)) if value}
    run = client.call("POST", path("dags", dag, "runs"), body)
    if wait:
        console.say(f"Started {run['run_id']}.")
        show_run(client, dag, run["run_id"], wait=True, as_json=as_json)
    else:
        console.print_result(run, as_json, run["run_id"])


@dags.command()
@_dag
@click.option("-n", "--count", "--num-executions", type=click.IntRange(1, 1000), default=1)
@options.as_json
def upcoming(dag: str, count: int, as_json: bool) -> None:
    """Print the logical dates that the schedule will run next, once the DAG is unpaused."""
    planned = Client().get(path("dags", dag, "upcoming"), count=count)
    if planned or as_json:
        console.print_result(planned, as_json, "\n".join(run["logical_date"] for run in planned))
    else:
        console.say("No run will follow from a time schedule.")


@dags.command()
@options.as_json
def errors(as_json: bool) -> None:
    """List the load errors of each bundle whose last submission did not load, or only in part."""
    found = Client().list("/load-errors")
    console.print_records(found, as_json, "team", "bundle", "file", "line", "message")


@dags.command()
@_dag
@options.yes
def delete(dag: str, yes: bool) -> None:
    """Delete a DAG with all its runs and logs."""
    client = Client()
    client.get(path("dags", dag))
    console.confirm(f"Delete {dag} with all its runs and logs?", yes)
    client.request("DELETE", path("dags", dag), seconds=_DELETING_SECONDS)
    click.echo(f"Deleted {dag}.")


@dags.command()
@_dag
@click.option(
    "--all", "whole_bundle", is_flag=True, help="Also those that changed only other DAGs."
)
@options.as_json
def versions(dag: str, whole_bundle: bool, as_json: bool) -> None:
    """List the submissions of a DAG's bundle."""
    found = Client().list(path("dags", dag, "versions"), whole_bundle=whole_bundle or None)
    console.print_records(found, as_json, "version", "state", "submitted_at", "submitted_by")


def _resubmit(dag: str, action: str, body: Any, as_json: bool) -> None:
    from orchestrator.cli.commands.submit import follow_submission

    client = Client()
    follow_submission(client, client.call("POST", path("dags", dag, action), body), as_json)


@dags.command()
@_dag
@click.option("--to", "version", type=click.IntRange(1), help="[default: the version before]")
@options.ignored_flags("-y", "--yes")
@options.as_json
def rollback(dag: str, version: int | None, as_json: bool) -> None:
    """Return a DAG's whole bundle to an earlier version."""
    _resubmit(dag, "rollback", {"version": version}, as_json)


@dags.command()
@_dag
@options.as_json
def reload(dag: str, as_json: bool) -> None:
    """Load a DAG's bundle again."""
    _resubmit(dag, "reload", None, as_json)


@dags.command()
@_dag
@click.argument("bundle", metavar="TEAM/BUNDLE")
def transfer(dag: str, bundle: str) -> None:
    """Give a DAG id, with its runs, to another bundle."""
    team, name = options.split_bundle(bundle)
    Client().call("POST", path("dags", dag, "transfer"), {"team": team, "bundle": name})
    click.echo(f"{dag} belongs to {bundle} now. Remove it from the old bundle's files.")
    console.say(
        f"Until {team} submits it, it runs the old bundle's code with the secrets of {team}, "
        f"and the workers of {team} are given that whole bundle."
    )
