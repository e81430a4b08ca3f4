"""`dags backfill` runs past dates and follows them, and `backfills` steers what it has started."""

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path, poll
from orchestrator.cli.commands import pausing
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.states import OPEN_RUN_STATES, RunState

_OLDER_CODE = (
    "There is newer code than some of these runs use, and they keep their own. "
    "--latest moves them to it."
)


@click.command()
@options.dag_argument_or_option
@click.option(
    "--from", "-s", "--start-date", "--from-date", "first", type=options.DATE, required=True
)
@click.option("--to", "-e", "--end-date", "--to-date", "last", type=options.DATE, required=True)
@click.option("-c", "--conf", "--dag-run-conf", type=options.CONF, help="For the runs it makes.")
@click.option(
    "--again",
    "--reprocess-behavior",
    type=click.Choice(["none", "failed", "completed"]),
    help="Of the runs that exist, rerun what failed, or all of those that have ended.",
)
@click.option("--reset-dagruns", "again", flag_value="completed", hidden=True)
@click.option("--rerun-failed-tasks", "again", flag_value="failed", hidden=True)
@click.option(
    "--latest/--no-latest",
    "--run-on-latest-version/--no-run-on-latest-version",
    help="Move the runs that it reruns to the newest code.",
)
@click.option("--max-active-runs", type=int, help="A limit of its own, beside the DAG's.")
@click.option(
    "--backwards", "-B", "--run-backwards", is_flag=True, help="Start with the last date."
)
@click.option("-n", "--dry-run", is_flag=True, help="Only list the dates.")
@click.option(
    "--wait/--no-wait", default=True, help="Follow the runs to their end.  [default: wait]"
)
@pausing.airflow_option
@options.ignored_flags("-y", "--yes", "--continue-on-failures")
@options.as_json
def backfill(
    dag: str,
    first: datetime,
    last: datetime,
    conf: Any,
    again: str | None,
    latest: bool,
    max_active_runs: int | None,
    backwards: bool,
    dry_run: bool,
    wait: bool,
    airflow: int | None,
    as_json: bool,
) -> None:
    """Run each date of the schedule in a range, both ends included, unless it has a run."""
    client = Client()
    if airflow and dry_run:
        raise BadInput("--airflow settles the version for good, so it does not go with --dry-run.")
    body = {"first": iso(first), "last": iso(last), "conf": conf or {}, "dry_run": dry_run}
    body |= {"again": again or "none", "latest": latest}
    body |= {"max_active_runs": max_active_runs, "backwards": backwards}
    if airflow:
        # So that a backfill which is refused settles nothing.
        client.call("POST", path("dags", dag, "backfills"), body | {"dry_run": True})
        pausing.change(client, dag, airflow)

    def in_range() -> list[dict[str, Any]]:
        return client.list(path("dags", dag, "runs"), earliest=iso(first), latest=iso(last))

    dates = client.call("POST", path("dags", dag, "backfills"), body)
    if dates and not dry_run:
        number = dates[0]["backfill_id"]
        console.say(f"This is the backfill {number}: `backfills show|pause|cancel {number}`.")
        if again:
            _wait_until_cleared(client, number)
    if any(date["keeps_older_code"] for date in dates):
        console.say(_OLDER_CODE)
    begun = {"state": "would run" if dry_run else "queued", "reason": None}
    runs = {date["run_id"]: begun for date in dates if date["run_id"]}
    if runs and wait and not dry_run:
        runs = _follow(poll(in_range), set(runs))
    for date in dates:
        run = runs.get(date["run_id"], {"state": "has a run already", "reason": None})
        date["state"] = run["state"]
        date["reason"] = run["reason"] if as_json else console.flagged_reason(run)
        if dry_run and date["action"] == "again" and not as_json:
            date["state"] = "would run again"
    console.print_records(dates, as_json, "logical_date", "state", "run_id", "reason")
    if not dates:
        console.say("The schedule has no date in that range whose time has come.")
    if any(run["state"] == RunState.FAILED for run in runs.values()):
        raise SystemExit(1)


def _wait_until_cleared(client: Client, backfill_id: int) -> None:
    """Until then, the old result of a run would pass for the new one."""
    for found in poll(lambda: client.call("GET", f"/backfills/{backfill_id}")):
        if found["state"] != "clearing":
            return
        if not found["coordinator_leads"]:
            raise Unreachable("No coordinator is leading. The backfill goes on when one is.")


def _follow(looks: Iterable[list[dict[str, Any]]], run_ids: set[str]) -> dict[str, Any]:
    """Show a progress bar until the runs have ended, and return them by id."""
    label = f"Backfilling {console.counted(len(run_ids), 'run')} (leaving does not stop it)"
    with click.progressbar(length=len(run_ids), label=label, show_pos=True, file=sys.stderr) as bar:
        shown = 0
        for found in looks:
            runs = {run["run_id"]: run for run in found if run["run_id"] in run_ids}
            still_open = sum(run["state"] in OPEN_RUN_STATES for run in runs.values())
            bar.update(len(run_ids) - still_open - shown)
            shown = len(run_ids) - still_open
            if not still_open:
                break
    return runs


@click.group()
def backfills() -> None:
    """List, follow, pause and cancel backfills. `dags backfill` starts one."""


@backfills.command("list")
@click.argument("dag", required=False)
@options.as_json
def list_backfills(dag: str | None, as_json: bool) -> None:
    """List backfills with their progress, newest first."""
    found = Client().list("/backfills", dag_id=dag)
    if as_json or not found:
        console.print_result(found, as_json, "There is no backfill.")
        return
    rows = (
        (
            *(each[key] for key in ("id", "dag_id", "state")),
            *(console.short_time(each[key]) for key in ("first", "last")),
            _counts(each),
            each["created_by"],
        )
        for each in found
    )
    console.print_table(("id", "dag", "state", "from", "to", "runs", "by"), rows)


def _counts(backfill: dict[str, Any]) -> str:
    return ", ".join(f"{n} {state}" for state, n in backfill["runs"].items() if n) or "no run"


_one_backfill = options.combined(
    click.argument("backfill_id", metavar="ID", type=click.IntRange(0)), options.as_json
)


@backfills.command()
@_one_backfill
@click.option("--wait", is_flag=True, help="Follow it to its end. Exit 1 if a run has failed.")
def show(backfill_id: int, as_json: bool, wait: bool) -> None:
    """Show how far a backfill has come."""
    client, said = Client(), None
    for found in poll(lambda: client.call("GET", f"/backfills/{backfill_id}")):
        if found["completed_at"] or not wait:
            break
        if said != (said := _standing(found)):
            console.say(said)
    _report(found, as_json)
    if wait and found["runs"][RunState.FAILED]:
        raise SystemExit(1)


@backfills.command()
@_one_backfill
def pause(backfill_id: int, as_json: bool) -> None:
    """Start no more of its runs. Those that are running go on."""
    _report(Client().call("PATCH", f"/backfills/{backfill_id}", {"paused": True}), as_json)


@backfills.command()
@_one_backfill
def unpause(backfill_id: int, as_json: bool) -> None:
    """Let its runs start again."""
    _report(Client().call("PATCH", f"/backfills/{backfill_id}", {"paused": False}), as_json)


@backfills.command()
@_one_backfill
def cancel(backfill_id: int, as_json: bool) -> None:
    """Fail its queued runs. Those that are running go on."""
    _report(Client().call("POST", f"/backfills/{backfill_id}/cancel"), as_json)


def _standing(backfill: dict[str, Any]) -> str:
    name = f"The backfill {backfill['id']} of {backfill['dag_id']}"
    return f"{name} is {backfill['state']}: {_counts(backfill)}."


def _report(backfill: dict[str, Any], as_json: bool) -> None:
    console.print_result(backfill, as_json, _standing(backfill))
