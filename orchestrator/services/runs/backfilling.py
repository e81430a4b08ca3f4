"""Backfills: starting a run for each date of a schedule in a range."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, Conflict, TooLarge
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.params import check_conf
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Custom, NamedRun
from orchestrator.core.states import RunType
from orchestrator.core.validation import conf_text, run_id_for
from orchestrator.protocol.inquiries import Finding, RunsBetween
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.access.audit_trail import audited
from orchestrator.services.context import Cluster
from orchestrator.services.runs import new_runs
from orchestrator.store import events
from orchestrator.store.bundles import dags
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import runs


def backfill_dag(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    first: datetime,
    last: datetime,
    conf: Mapping[str, Any],
    *,
    dry_run: bool,
) -> dict[datetime, str | None]:
    """Start a run for each date of the schedule in a range. It returns what `backfill` does."""
    caller.require(Role.OPERATOR)
    database, detail = cluster.database, f"{iso(first)} to {iso(last)}"
    with database.connect() as db:
        dag = dag_access.require(db, caller, Right.TRIGGER, dag_id)
    is_custom = dag.present and dag.summary.has_custom_timetable
    found = inquiries.ask(cluster, dag, RunsBetween(first, last)) if is_custom else None
    with (
        database.connect()
        if dry_run
        else audited(database, caller, "backfill", dag_id, detail) as db
    ):
        dag_access.require(db, caller, Right.TRIGGER, dag_id)
        return backfill(db, dag_id, first, last, conf, found, dry_run=dry_run)


def backfill(
    db: sa.Connection,
    dag_id: str,
    first: datetime,
    last: datetime,
    conf: Mapping[str, Any],
    found: Finding | None = None,
    *,
    dry_run: bool,
) -> dict[datetime, str | None]:
    """Create a run for each date of the DAG's schedule in a range.

    It returns each logical date with the id of its new run, or with None if it had a run already.
    `found` is what a custom timetable says of that range.
    """
    if first > last:
        raise BadInput("The backfill's first date is after its last.")
    dag = dags.get_present(db, dag_id)
    spec = dags.spec(db, dag.dag_version_id)
    if dag.awaits_choice(spec) and not dry_run:
        raise Conflict(
            f"Nothing in {spec.file} says which Airflow it is for, and 2 and 3 would give these "
            "runs other dates or intervals. Choose, with --airflow 2 or --airflow 3."
        )
    if spec.schedule.timetable is None:
        raise BadInput(f"DAG {dag_id!r} has no time schedule, so a range holds no dates.")
    new_runs.require_allowed(spec, RunType.BACKFILL)
    text = conf_text(conf)
    check_conf(spec.params, conf)
    plans = list(islice(_runs_between(spec, first, last, found), limits.BACKFILL_RUNS + 1))
    if len(plans) > limits.BACKFILL_RUNS:
        raise TooLarge(f"A backfill makes at most {limits.BACKFILL_RUNS:,} runs: split the range.")
    now = current_time(db)
    # A custom timetable may start with the interval in which the first date lies.
    taken = runs.logical_dates(db, dag_id, plans[0].dates.logical_date if plans else first, last)
    made: dict[datetime, str | None] = {}
    # An interval that has not ended has no data yet, and is the schedule's to run.
    for run in (run for run in plans if run.dates.run_after <= now):
        if (date := run.dates.logical_date) in taken:
            made[date] = None
        elif dry_run:
            made[date] = run.run_id
        else:
            made[date] = new_runs.create_for_date(
                db, spec, dag.dag_version_id, run, RunType.BACKFILL, text, dag.pause_number
            )
    if not dry_run:
        events.add(db, events.Kind.RUN_QUEUED, dag_id=dag_id)
    return made


def _runs_between(
    spec: DagSpec, first: datetime, last: datetime, found: Finding | None
) -> Iterable[NamedRun]:
    if not isinstance(spec.schedule.timetable, Custom):
        every = timetables.runs_between(spec.schedule, first, last)
        return (NamedRun(run, run_id_for(RunType.BACKFILL, run.logical_date)) for run in every)
    return inquiries.runs_of(spec.dag_id, found)
