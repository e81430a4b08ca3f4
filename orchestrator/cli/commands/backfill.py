"""`dags backfill`: runs for past dates, followed to their end."""

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path, poll
from orchestrator.cli.commands import pausing
from orchestrator.cli.commands.clearing import request_clear
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.states import OPEN_RUN_STATES, RunState

_AGAIN = {
    "none": (),
    "failed": (RunState.FAILED,),
    "completed": (RunState.FAILED, RunState.SUCCESS),
}
_OLDER_CODE = (
    "There is newer code than some of these runs use, and they keep their own. "
    "`tasks clear DAG --from D --to D --latest` moves them to it."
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
    type=click.Choice(list(_AGAIN)),
    help="Of the runs that exist, rerun what failed, or all of those that have ended.",
)
@click.option("--reset-dagruns", "again", flag_value="completed", hidden=True)
@click.option("--rerun-failed-tasks", "again", flag_value="failed", hidden=True)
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
    if airflow:
        # So that a backfill which is refused settles nothing.
        client.call("POST", path("dags", dag, "backfills"), body | {"dry_run": True})
        pausing.change(client, dag, airflow)

    def in_range() -> list[dict[str, Any]]:
        return client.list(path("dags", dag, "runs"), earliest=iso(first), latest=iso(last))

    ended = [run for run in in_range() if run["state"] in _AGAIN[again]] if again else []
    repeats = {run["logical_date"]: run["run_id"] for run in ended}
    dates = client.call("POST", path("dags", dag, "backfills"), body)
    is_behind = False
    for date in dates:
        if not date["run_id"] and (run_id := repeats.get(date["logical_date"])):
            date["run_id"] = run_id
            choice = {"only_failed": again == "failed", "dry_run": dry_run}
            effect = request_clear(client, dag, run_id, choice)
            is_behind |= effect["version"] != effect["newest_version"]
            if not (effect["applied"] or dry_run):
                # Its old result would pass for the new one.
                raise Unreachable("No coordinator is leading. Run this again when one is.")
    if is_behind:
        console.say(_OLDER_CODE)
    begun = {"state": "would run" if dry_run else "queued", "reason": None}
    runs = {date["run_id"]: begun for date in dates if date["run_id"]}
    if runs and wait and not dry_run:
        runs = _follow(poll(in_range), set(runs))
    for date in dates:
        run = runs.get(date["run_id"], {"state": "has a run already", "reason": None})
        date["state"] = run["state"]
        date["reason"] = run["reason"] if as_json else console.flagged_reason(run)
    console.print_records(dates, as_json, "logical_date", "state", "run_id", "reason")
    if not dates:
        console.say("The schedule has no date in that range whose time has come.")
    if any(run["state"] == RunState.FAILED for run in runs.values()):
        raise SystemExit(1)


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
