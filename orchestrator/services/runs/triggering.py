"""Starting a run that a person or a task asks for."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from orchestrator.core.errors import Conflict
from orchestrator.core.permissions import Grant, Principal, Role
from orchestrator.core.reporting.json_views import RunView
from orchestrator.core.run_commands.commands import Clear
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec.params import check_conf
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Custom, NamedRun, PlannedRun, Schedule
from orchestrator.core.states import RunType
from orchestrator.core.validation import check_run_id, conf_text, run_id_for
from orchestrator.protocol.inquiries import Finding, ManualRun
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import new_runs, reports
from orchestrator.store import events
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import commands, runs


def trigger_run(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str | None,
    logical_date: datetime | None,
    conf: Mapping[str, Any] | None,
) -> RunView:
    """Start a run for a person, also of a paused DAG."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.TRIGGER, dag_id)
        new_runs.require_allowed(cluster.graphs.get(db, dag.dag_version_id).spec, RunType.MANUAL)
        inquiry = inquiry_for(db, dag, logical_date)
    found = inquiries.ask(cluster, dag, inquiry) if inquiry else None
    with cluster.database.transaction(notify=True) as db:
        dag_access.require(db, caller, Right.TRIGGER, dag_id)
        run = trigger(db, dag_id, run_id, logical_date, conf, found)
        audit.record(db, caller.name, "trigger", f"{dag_id}/{run.info.run_id}")
    with cluster.database.connect() as db:
        return reports.run_report(db, run, return_values=False)


def inquiry_for(db: sa.Connection, dag: Dag, logical_date: datetime | None) -> ManualRun | None:
    """What a custom timetable has to say before this DAG can be triggered."""
    if not (dag.present and dag.summary.has_custom_timetable):
        return None
    return ManualRun((logical_date or current_time(db)).astimezone(UTC))


def trigger(
    db: sa.Connection,
    dag_id: str,
    run_id: str | None = None,
    logical_date: datetime | None = None,
    conf: Mapping[str, Any] | None = None,
    found: Finding | None = None,
    *,
    by_task: bool = False,
) -> runs.Run:
    """Create a manual run. One that a person starts runs although its DAG is paused.

    `found` is the answer to `inquiry_for`, if that gave one.
    """
    dag = dags.get_present(db, dag_id)
    spec = dags.spec(db, dag.dag_version_id)
    if by_task:
        new_runs.require_allowed(spec, "operator_triggered")
    text = conf_text(conf or {})
    check_conf(spec.params, json.loads(text))
    # A task may pass its own run's id on, unless the DAG's schedule could need the same.
    is_free = by_task and spec.schedule.timetable is None and spec.schedule.assets is None
    if run_id is not None:
        check_run_id(run_id, any_prefix=is_free)
    pause = None if by_task else dag.pause_number

    is_custom = found or isinstance(spec.schedule.timetable, Custom)
    named = next(iter(inquiries.runs_of(dag_id, found)), None) if is_custom else None
    # The usual id is left to us, so that a second run for the same date gets one too.
    if named and named.run_id != run_id_for(RunType.MANUAL, named.dates.logical_date):
        run_id = run_id or check_run_id(named.run_id)

    def create(now: datetime) -> int | None:
        dates = named.dates if named else _manual_dates(spec.schedule, logical_date or now)
        run = NamedRun(dates, run_id or run_id_for(RunType.MANUAL, now))
        return new_runs.create(db, spec, dag.dag_version_id, run, RunType.MANUAL, text, pause)

    now = current_time(db)
    while (pk := create(now)) is None:
        if run_id is not None:
            raise Conflict(f"DAG {dag_id!r} already has a run {run_id!r}.")
        now += timedelta(microseconds=1)  # another caller has had the same moment
    events.add(db, events.Kind.RUN_QUEUED, dag_id=dag_id)
    return runs.by_pk(db, pk)


def _manual_dates(schedule: Schedule, moment: datetime) -> PlannedRun:
    date = moment.astimezone(UTC)
    return PlannedRun(date, timetables.manual_interval(schedule, date), date)


def reset(
    db: sa.Connection, run: runs.Run, actor: str, grants: tuple[Grant, ...] | None = None
) -> int:
    """Ask that a run be cleared onto the newest code, for a task. Returns the command's id.

    Markers lead on only to the DAGs that `grants` may clear.
    """
    newest = dags.get_present(db, run.info.dag_id).dag_version_id
    return commands.add(db, run.pk, Clear(dag_version=newest, grants=grants), actor, by_task=True)
