"""`dags`: DAGs on a cluster."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import graph_text, options, output
from orchestrator.cli.client import Client, path, poll
from orchestrator.cli.runs import show_run, wait_option
from orchestrator.core.errors import BadInput
from orchestrator.core.states import OPEN_RUN_STATES, RunState
from orchestrator.core.views import iso

_FORMATS = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".dot": "dot", ".gv": "dot"}
_dag = click.argument("dag")


@click.group()
def dags() -> None:
    """DAGs on a cluster."""


@dags.command("list")
@click.option("--search", help="Part of the id.")
@click.option("--tag")
@click.option("--team")
@click.option("--bundle")
@click.option("--removed", is_flag=True, help="Also those that their bundle no longer holds.")
@options.as_json
def list_dags(as_json: bool, **filters: Any) -> None:
    """List DAGs."""
    keys = ("dag_id", "paused", "schedule", "next_run", "team", "bundle", "version", "problem")
    output.print_records(Client().list("/dags", **filters), as_json, *keys)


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
        output.print_json(detail)
        return
    facts = {
        "Source": "{file} in {team}/{bundle}, version {version}".format_map(detail),
        "Follows": f"Airflow {detail['airflow']}, because {detail['airflow_reason']}",
        "Schedule": f"{detail['schedule'] or 'none'}{' (paused)' * detail['paused']}",
        "Next run": output.short_time(detail["next_run"]),
        "About": detail["description"],
        "Problem": detail["problem"],
    }
    click.echo("".join(f"{k:<9} {output.one_line(v)}\n" for k, v in facts.items() if v))
    _print_graph(detail["tasks"])


def _print_graph(tasks: dict[str, Any]) -> None:
    rows = graph_text.draw({name: task["upstream"] for name, task in tasks.items()})
    width = max((len(lines) for lines, _ in rows), default=0)
    longest = max(map(len, tasks), default=0)
    for lines, name in rows:
        if name is None:
            click.echo(lines.rstrip())
            continue
        task = tasks[name]
        notes = [task["operator"]]
        notes += [task["trigger_rule"]] * (task["trigger_rule"] != "all_success")
        notes += [f"retries={task['retries']}"] * bool(task["retries"])
        if task["upstream"] and not lines:
            notes.append(f"after {output.one_line(task['upstream'])}")
        click.echo(
            f"{lines:<{width}} {name:<{longest}}  {click.style(output.one_line(notes), dim=True)}"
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
    output.say(f"Wrote {file}.")


@dags.command()
@_dag
@click.option("-r", "--run-id", help="[default: manual__ and the time]")
@options.date
@options.conf
@wait_option
@options.as_json
def trigger(
    dag: str, run_id: str | None, date: datetime | None, conf: Any, wait: bool, as_json: bool
) -> None:
    """Start a run, also of a paused DAG."""
    client = Client()
    body = {"run_id": run_id, "logical_date": iso(date), "conf": conf}
    run = client.call("POST", path("dags", dag, "runs"), body)
    if wait:
        output.say(f"Started {run['run_id']}.")
        show_run(client, dag, run["run_id"], wait=True, as_json=as_json)
    elif as_json:
        output.print_json(run)
    else:
        click.echo(run["run_id"])


@dags.command()
@_dag
@options.as_json
def pause(dag: str, as_json: bool) -> None:
    """Stop scheduling a DAG. Runs that exist go on."""
    changed = Client().call("PATCH", path("dags", dag), {"paused": True})
    output.print_json(changed) if as_json else click.echo(f"Paused {dag}.")


@dags.command()
@_dag
@options.yes
@options.as_json
def unpause(dag: str, yes: bool, as_json: bool) -> None:
    """Schedule a DAG, and say how many runs will follow."""
    client = Client()
    detail = client.get(path("dags", dag))
    readings = detail["on_unpause"]
    if len(readings) > 1 and detail["paused"]:
        output.say(
            f"Nothing in {detail['file']} says which Airflow it is for, and here it matters:"
        )
        for reading in readings:
            output.say(f"  As Airflow {reading['airflow']}: {_what_follows(reading)}")
        output.say(f"To choose, submit it with --airflow {readings[1]['airflow']}.")
        # A script cannot be asked, and gets the documented default.
        output.confirm(f"Go on as Airflow {detail['airflow']}?", yes or not sys.stdin.isatty())
    changed = client.call("PATCH", path("dags", dag), {"paused": False})
    if as_json:
        output.print_json(changed | {"runs_due": readings[0]["runs_due"]})
    else:
        click.echo(f"Unpaused {dag}. {_what_follows(readings[0])}")


def _what_follows(reading: dict[str, Any]) -> str:
    due, date = reading["runs_due"], output.short_time(reading["first_logical_date"])
    if due:
        count = f"{'More than ' * reading['more']}{due} run{'s' * (due != 1)}"
        return f"{count} will follow, starting with the logical date {date}."
    if date:
        at = output.short_time(reading["first_run_at"])
        return f"0 runs are due. The next is at {at} UTC, with the logical date {date}."
    return "0 runs will follow from a time schedule."


@dags.command()
@_dag
@click.option(
    "--from", "-s", "--start-date", "--from-date", "first", type=options.DATE, required=True
)
@click.option("--to", "-e", "--end-date", "--to-date", "last", type=options.DATE, required=True)
@options.conf
@click.option("-n", "--dry-run", is_flag=True, help="Only list the dates.")
@click.option(
    "--wait/--no-wait", default=True, help="Follow the runs to their end.  [default: wait]"
)
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
@options.as_json
def backfill(
    dag: str, first: datetime, last: datetime, conf: Any, dry_run: bool, wait: bool, as_json: bool
) -> None:
    """Run each date of the schedule in a range, both ends included, unless it has a run."""
    client = Client()
    body = {"first": iso(first), "last": iso(last), "conf": conf or {}, "dry_run": dry_run}
    dates = client.call("POST", path("dags", dag, "backfills"), body)
    begun = {"state": "would run" if dry_run else "queued", "reason": None}
    runs = {date["run_id"]: begun for date in dates if date["run_id"]}
    if runs and wait and not dry_run:
        runs = _follow_backfill(client, dag, set(runs), body)
    for date in dates:
        run = runs.get(date["run_id"], {"state": "has a run already", "reason": None})
        date["state"] = run["state"]
        date["reason"] = run["reason"] if as_json else output.flagged_reason(run)
    output.print_records(dates, as_json, "logical_date", "state", "run_id", "reason")
    if not dates:
        output.say("The schedule has no date in that range whose time has come.")
    if any(run["state"] == RunState.FAILED for run in runs.values()):
        raise SystemExit(1)


def _follow_backfill(
    client: Client, dag: str, run_ids: set[str], span: dict[str, Any]
) -> dict[str, Any]:
    def look() -> dict[str, Any]:
        found = client.list(path("dags", dag, "runs"), earliest=span["first"], latest=span["last"])
        return {run["run_id"]: run for run in found if run["run_id"] in run_ids}

    label = f"Backfilling {len(run_ids)} runs (they go on if you leave)"
    with click.progressbar(length=len(run_ids), label=label, show_pos=True, file=sys.stderr) as bar:
        shown = 0
        for runs in poll(look):
            still_open = sum(run["state"] in OPEN_RUN_STATES for run in runs.values())
            bar.update(len(run_ids) - still_open - shown)
            shown = len(run_ids) - still_open
            if not still_open:
                break
    return runs


@dags.command()
@_dag
@options.yes
def delete(dag: str, yes: bool) -> None:
    """Delete a DAG with all its runs and logs."""
    client = Client()
    client.get(path("dags", dag))
    output.confirm(f"Delete {dag} with all its runs and logs?", yes)
    client.call("DELETE", path("dags", dag))
    click.echo(f"Deleted {dag}.")


@dags.command()
@_dag
@options.as_json
def versions(dag: str, as_json: bool) -> None:
    """List the submissions of a DAG's bundle."""
    found = Client().list(path("dags", dag, "versions"))
    output.print_records(found, as_json, "version", "state", "submitted_at", "submitted_by")


def _resubmit(dag: str, action: str, body: Any, as_json: bool) -> None:
    from orchestrator.cli.submit import follow_submission

    client = Client()
    follow_submission(client, client.call("POST", path("dags", dag, action), body), as_json)


@dags.command()
@_dag
@click.option("--to", "version", type=click.IntRange(1), help="[default: the version before]")
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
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
    team, _, name = bundle.partition("/")
    if not name:
        raise BadInput(f"Name the bundle as TEAM/BUNDLE, not {bundle!r}.")
    Client().call("POST", path("dags", dag, "transfer"), {"team": team, "bundle": name})
    click.echo(f"{dag} belongs to {bundle} now. Remove it from the old bundle's files.")
