"""Backfills: running each date of a schedule in a range, and pausing or cancelling that.

The coordinator clears the runs that a backfill repeats, and cancels its queued ones.
"""

import hashlib
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import Literal, NamedTuple

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, Conflict, TooLarge
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.run_commands.commands import Clear, Selection
from orchestrator.core.runs.backfills import BackfillRequest, Reprocess, UnfitBackfill, check
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.params import check_conf
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Custom, NamedRun
from orchestrator.core.states import RunState, RunType
from orchestrator.core.validation import conf_text, run_id_for
from orchestrator.protocol.inquiries import Finding, RunsBetween
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.access.audit_trail import audited
from orchestrator.services.context import Cluster
from orchestrator.services.runs import clear_mark_cancel, new_runs
from orchestrator.services.runs.backfill_queries import Progress, get_backfill
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import backfills
from orchestrator.store.runs.backfills import Backfill, DatedRun

_WAIT_SECONDS = 15.0
_POLL_SECONDS = 0.03
_STALE = "The runs have changed since the preview, so nothing was done. Look at the new list."


class BackfillDate(NamedTuple):
    """What a backfill does with one date."""

    logical_date: datetime
    run_id: str | None  # of the run that it makes or repeats; None if it leaves one alone
    repeated_pk: int | None = None
    keeps_older_code: bool = False
    state_before: RunState | None = None  # of the run that it has already

    @property
    def action(self) -> Literal["new", "again", "left"]:
        return "again" if self.repeated_pk else "new" if self.run_id else "left"


class Started(NamedTuple):
    """A new backfill with its dates, in the order of running. A dry run has no id."""

    backfill_id: int | None
    dates: list[BackfillDate]

    @property
    def preview(self) -> str:
        """Given with the request, it has the backfill do just this or be refused."""
        return _digest(self.dates)


def _digest(dates: Iterable[BackfillDate]) -> str:
    plan = " ".join(f"{iso(date.logical_date)} {date.action} {date.repeated_pk}" for date in dates)
    return hashlib.sha256(plan.encode()).hexdigest()


def backfill_dag(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    request: BackfillRequest,
    *,
    dry_run: bool,
    preview: str | None = None,
) -> Started:
    """Start a backfill, and wait a while for the runs that it repeats to be cleared."""
    caller.require(Role.OPERATOR)
    database, repeats = cluster.database, request.reprocess is not Reprocess.NONE
    with database.connect() as db:
        dag = dag_access.require(db, caller, Right.TRIGGER, dag_id)
    if repeats:
        caller.require_on(Right.CHANGE_RUNS, dag)
    moves = repeats and request.latest and not dry_run
    newest = clear_mark_cancel.newest_version(cluster, caller, dag_id) if moves else None
    is_custom = dag.present and dag.summary.has_custom_timetable
    between = RunsBetween(request.first, request.last)
    found = inquiries.ask(cluster, dag, between) if is_custom else None
    if dry_run:
        with database.connect() as db:
            dag = dags.get_present(db, dag_id)
            planned = _plan(db, dag, dags.spec(db, dag.dag_version_id), request, found)
            return Started(None, [date for _, date in planned])
    with audited(database, caller, "backfill", audit.Subject(dag_id), _describe(request)) as db:
        dag_access.require(db, caller, Right.TRIGGER, dag_id)
        started = start(
            db, dag_id, request, _clear_for(request, caller, newest), caller.name, found
        )
        if preview not in (None, started.preview):  # which rolls all of it back
            raise Conflict(_STALE)
    if started.backfill_id and any(date.repeated_pk for date in started.dates):
        _wait_for_coordinator(cluster, started.backfill_id)
    return started


def _describe(request: BackfillRequest) -> str:
    span = f"{iso(request.first)} to {iso(request.last)}"
    return span if request.reprocess is Reprocess.NONE else f"{span}, {request.reprocess} again"


def _clear_for(request: BackfillRequest, asker: Principal, newest: int | None) -> Clear:
    if request.as_in_airflow:
        return Clear(dag_version=newest, grants=())  # with which no marker leads to another run
    only_failed = request.reprocess is Reprocess.FAILED
    return Clear(Selection(only_failed=only_failed), newest, grants=asker.grants)


def start(
    db: sa.Connection,
    dag_id: str,
    request: BackfillRequest,
    clear: Clear,
    actor: str,
    found: Finding | None = None,
) -> Started:
    """Store a backfill with its new runs. `found` is what a custom timetable says of its range."""
    dag = dags.get_present(db, dag_id)
    spec = dags.spec(db, dag.dag_version_id)
    if dag.awaits_choice(spec):
        raise Conflict(
            f"Nothing in {spec.file} says which Airflow it is for, and 2 and 3 would give these "
            "runs other dates or intervals. Choose, with --airflow 2 or --airflow 3."
        )
    planned = _plan(db, dag, spec, request, found)
    if request.as_in_airflow and not planned:
        raise UnfitBackfill("The schedule has no date in that range whose time has come.")
    conf = None if request.conf is None else conf_text(request.conf)
    pause = None if request.as_in_airflow else dag.pause_number
    if (backfill_id := backfills.create(db, dag_id, request, conf, clear, pause, actor)) is None:
        raise Conflict(f"DAG {dag_id!r} has a backfill that is not complete. Wait, or cancel it.")
    dates = []
    for run, date in planned:
        if date.run_id and not date.repeated_pk:
            run_id = new_runs.create_for_date(
                db, spec, dag.dag_version_id, run, RunType.BACKFILL, conf or "{}", pause, actor
            )
            date = date._replace(run_id=run_id)
        dates.append(date)
    pks = {run.run_id: run.pk for run in _runs_in(db, dag_id, [run for run, _ in planned])}
    rows = [
        backfills.Date(date.logical_date, pks.get(date.run_id or ""), bool(date.repeated_pk))
        for date in dates
    ]
    backfills.add_dates(db, dag_id, backfill_id, rows)
    return Started(backfill_id, dates)


def _plan(
    db: sa.Connection, dag: Dag, spec: DagSpec, request: BackfillRequest, found: Finding | None
) -> list[tuple[NamedRun, BackfillDate]]:
    """Check a request, and decide on each of its dates. It writes nothing."""
    now = current_time(db)
    check(request, spec, now)
    new_runs.require_allowed(spec, RunType.BACKFILL)
    conf_text(request.conf or {})
    try:
        check_conf(spec.params, request.conf or {})
    except BadInput as misfit:
        raise UnfitBackfill(str(misfit)) from None
    in_range = islice(_runs_between(spec, request, found), limits.BACKFILL_RUNS + 1)
    # An interval that has not ended has no data yet, and is the schedule's to run.
    due = [run for run in in_range if run.dates.run_after <= now]
    if len(due) > limits.BACKFILL_RUNS:
        raise TooLarge(f"A backfill makes at most {limits.BACKFILL_RUNS:,} runs: split the range.")
    decided: dict[datetime, BackfillDate] = {}
    for old in reversed(_runs_in(db, dag.dag_id, due)):
        date = old.logical_date
        decided.setdefault(date, BackfillDate(date, None, state_before=old.state))
        if request.reprocess.repeats(old.state):
            is_behind = not request.latest and old.dag_version_id != dag.dag_version_id
            decided[date] = BackfillDate(date, old.run_id, old.pk, is_behind, old.state)
    return [
        (run, decided.get(run.dates.logical_date, BackfillDate(run.dates.logical_date, run.run_id)))
        for run in (reversed(due) if request.backwards else due)
    ]


def _runs_between(
    spec: DagSpec, request: BackfillRequest, found: Finding | None
) -> Iterable[NamedRun]:
    if not isinstance(spec.schedule.timetable, Custom):
        every = timetables.runs_between(spec.schedule, request.first, request.last)
        return (NamedRun(run, run_id_for(RunType.BACKFILL, run.logical_date)) for run in every)
    return inquiries.runs_of(spec.dag_id, found)


def _runs_in(db: sa.Connection, dag_id: str, planned: list[NamedRun]) -> list[DatedRun]:
    """A custom timetable may start before the range, so it is the plan's dates that count."""
    dates = [run.dates.logical_date for run in planned]
    return backfills.runs_between(db, dag_id, min(dates), max(dates)) if dates else []


def set_paused(cluster: Cluster, caller: Principal, backfill_id: int, paused: bool) -> Progress:
    """While it is paused, none of its runs starts. Those that are running go on."""
    caller.require(Role.OPERATOR)
    action = "pause backfill" if paused else "unpause backfill"
    with _changing(cluster, caller, backfill_id, action) as (db, backfill):
        backfills.set_paused(db, backfill, paused)
    return get_backfill(cluster, caller, backfill_id)


def cancel(cluster: Cluster, caller: Principal, backfill_id: int) -> Progress:
    """Fail its queued runs, and complete it. Those that are running go on."""
    caller.require(Role.OPERATOR)
    with _changing(cluster, caller, backfill_id, "cancel backfill") as (db, backfill):
        backfills.cancel(db, backfill, caller.name)
    _wait_for_coordinator(cluster, backfill_id)
    return get_backfill(cluster, caller, backfill_id)


@contextmanager
def _changing(
    cluster: Cluster, caller: Principal, backfill_id: int, action: str
) -> Iterator[tuple[sa.Connection, Backfill]]:
    """Check the caller's right, and give an audited transaction with the backfill, locked."""
    dag = get_backfill(cluster, caller, backfill_id).dag
    caller.require_on(Right.CHANGE_RUNS, dag)
    with cluster.database.transaction(notify=True) as db:
        backfill = backfills.lock(db, backfill_id)
        if backfill is None or backfill.completed_at or backfill.cancelled_by:
            raise Conflict(f"The backfill {backfill_id} is complete, or has been cancelled.")
        yield db, backfill
        audit.record(db, caller.name, action, audit.Subject(dag.dag_id), f"backfill {backfill_id}")


def _wait_for_coordinator(cluster: Cluster, backfill_id: int) -> None:
    """Wait a while for its runs to be cleared or cancelled. They will be, whoever waits."""
    give_up_at = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < give_up_at:
        with cluster.database.connect() as db:
            backfill = backfills.lookup(db, backfill_id)
        if backfill is None or backfill.completed_at:
            return
        if not (backfill.is_changing_runs or backfill.cancelled_by):
            return
        time.sleep(_POLL_SECONDS)
