"""Starting a run that a person or a task asks for."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Grant, Principal, Role
from orchestrator.core.run_commands.commands import Clear
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.params import check_conf
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Custom, Interval, NamedRun, RunDates
from orchestrator.core.states import RunType, TriggeredBy
from orchestrator.core.validation import check_note, check_run_id, conf_text, run_id_for
from orchestrator.protocol.inquiries import Finding, ManualRun
from orchestrator.protocol.questions import FindRuns
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import new_runs
from orchestrator.store import events
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import commands, runs


class Dated(Enum):
    """What may be asked for in place of a logical date."""

    NOW = auto()
    NEVER = auto()  # refused for a DAG that follows Airflow 2, whose runs all have a date
    IF_NEEDED = auto()  # now for such a DAG, and else never


class RunRequest(Struct, frozen=True, kw_only=True):
    """A run that somebody asks for. The defaults are our own rules, and the flags Airflow's."""

    run_id: str | None = None  # by default named after `run_after`, or else the present
    logical_date: datetime | Dated = Dated.NOW
    interval: Interval | None = None  # by default the timetable's. A run with no date has none
    run_after: datetime | None = None  # by default the present, or see `_run_after`
    conf: Mapping[str, Any] | None = None
    note: str | None = None
    triggered_by: TriggeredBy = TriggeredBy.REST_API
    waits_while_paused: bool = False
    waits_for_dates: bool = False  # it stays queued until `run_after` and its date have come
    date_is_unique: bool = False  # a Conflict if any run of the DAG has that logical date


def trigger_run(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    request: RunRequest,
    *,
    allowed_as: str = RunType.MANUAL,
    purpose: str | None = None,
) -> runs.Run:
    """Start a run for a person. The DAG must allow that type of run, and `purpose` is audited."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.TRIGGER, dag_id)
        new_runs.require_allowed(cluster.graphs.get(db, dag.dag_version_id).spec, allowed_as)
        inquiry = inquiry_for(db, dag, request)
    found = inquiries.ask(cluster, dag, inquiry) if inquiry else None
    with cluster.database.transaction(notify=True) as db:
        dag_access.require(db, caller, Right.TRIGGER, dag_id)
        run = trigger(db, dag_id, request, found, user=caller.name)
        audit.record(db, caller.name, "trigger", audit.Subject(dag_id, run.info.run_id), purpose)
    return run


def inquiry_for(db: sa.Connection, dag: Dag, request: RunRequest) -> ManualRun | None:
    """What a custom timetable has to say before this DAG can be triggered."""
    if not (dag.present and dag.summary.has_custom_timetable):
        return None
    date = _logical_date(dag, request, current_time(db))
    return ManualRun(date) if date else None


def trigger(
    db: sa.Connection,
    dag_id: str,
    request: RunRequest,
    found: Finding | None = None,
    *,
    user: str | None = None,
) -> runs.Run:
    """Create a manual run. `found` is the answer to `inquiry_for`, if that gave one."""
    dag = dags.get_present(db, dag_id)
    spec = dags.spec(db, dag.dag_version_id)
    _check(spec, request)
    conf = conf_text(request.conf or {})
    check_conf(spec.params, json.loads(conf))
    pause = None if request.waits_while_paused else dag.pause_number

    now = current_time(db)
    date = _logical_date(dag, request, now)
    is_custom = date and (found or isinstance(spec.schedule.timetable, Custom))
    named = next(iter(inquiries.runs_of(dag_id, found)), None) if is_custom else None
    run_id = request.run_id
    # The usual id is left to us, so that a second run for the same date gets one too.
    if named and named.run_id != run_id_for(RunType.MANUAL, named.dates.logical_date):
        run_id = run_id or check_run_id(named.run_id)
    if request.run_after:
        run_id = run_id or run_id_for(RunType.MANUAL, request.run_after)

    # A second round follows the loss of a race: for the id, the date, or the same moment.
    while True:
        date = named.dates.logical_date if named else _logical_date(dag, request, now)
        if run_id is not None and runs.lookup(db, dag_id, run_id):
            raise Conflict(f"DAG {dag_id!r} already has a run {run_id!r}.")
        if date and request.date_is_unique and (named or request.logical_date == date):
            _require_free(db, dag_id, date)
        dates = RunDates(
            date, _interval(spec, request, date, named), _run_after(request, date, now)
        )
        name, origin = run_id or run_id_for(RunType.MANUAL, now), _origin(request, user, dates, now)
        if pk := new_runs.create(
            db, spec, dag.dag_version_id, name, dates, RunType.MANUAL, origin, conf, pause
        ):
            events.add(db, events.Kind.RUN_QUEUED, dag_id=dag_id)
            return runs.by_pk(db, pk)
        now += timedelta(microseconds=1)


def _check(spec: DagSpec, request: RunRequest) -> None:
    by_task = request.triggered_by is TriggeredBy.OPERATOR
    if by_task:
        new_runs.require_allowed(spec, "operator_triggered")
    # A task may pass its own run's id on, unless the DAG's schedule could need the same.
    is_free = by_task and spec.schedule.timetable is None and spec.schedule.assets is None
    if request.run_id is not None:
        check_run_id(request.run_id, any_prefix=is_free)
    if request.interval and request.interval.start > request.interval.end:
        raise BadInput("The data interval ends before it starts.")


def _require_free(db: sa.Connection, dag_id: str, date: datetime) -> None:
    if taken := runs.find(db, FindRuns(dag_ids=(dag_id,), logical_dates=(date,), limit=1)):
        raise Conflict(
            f"DAG {dag_id!r} already has a run for {date.isoformat()}: {taken[0].info.run_id!r}."
        )


def _logical_date(dag: Dag, request: RunRequest, now: datetime) -> datetime | None:
    wanted, dialect = request.logical_date, dag.dialect
    if isinstance(wanted, datetime):
        return wanted.astimezone(UTC)
    # Whoever asks for no date knows more about the file than our guess does.
    if wanted is not Dated.NOW and not dialect.is_surely_2:
        return None
    if wanted is Dated.NEVER:
        raise BadInput(
            f"DAG {dag.dag_id!r} follows Airflow 2, in which every run has a logical date."
        )
    return now.astimezone(UTC)


def _interval(
    spec: DagSpec, request: RunRequest, date: datetime | None, named: NamedRun | None
) -> Interval | None:
    if date is None:
        return None
    if request.interval:
        return request.interval
    return named.dates.interval if named else timetables.manual_interval(spec.schedule, date)


def _run_after(request: RunRequest, date: datetime | None, now: datetime) -> datetime:
    """A run that waits for no date is taken to have been asked for at its logical date."""
    return request.run_after or (now if request.waits_for_dates else date or now)


def _origin(request: RunRequest, user: str | None, dates: RunDates, now: datetime) -> runs.Origin:
    ready_at = max(dates.run_after, dates.logical_date or now)
    not_before = ready_at if request.waits_for_dates and ready_at > now else None
    note = check_note(request.note)
    return runs.Origin(request.triggered_by, user, note, not_before, request.date_is_unique)


def reset(
    db: sa.Connection, run: runs.Run, actor: str, grants: tuple[Grant, ...] | None = None
) -> int:
    """Ask that a run be cleared onto the newest code, for a task. Returns the command's id.

    Markers lead on only to the DAGs that `grants` may clear.
    """
    newest = dags.get_present(db, run.info.dag_id).dag_version_id
    return commands.add(db, run.pk, Clear(dag_version=newest, grants=grants), actor, by_task=True)
