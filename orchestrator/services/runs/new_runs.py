"""The one way in which a run comes to be, whoever calls for it."""

from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.schedule import Interval, NamedRun, PlannedRun, RunDates, Schedule
from orchestrator.core.states import RunType, TriggeredBy
from orchestrator.core.validation import run_id_for
from orchestrator.core.wording import listed
from orchestrator.services.runs import deadline_alerts
from orchestrator.store.runs import runs


def require_allowed(spec: DagSpec, run_type: str) -> None:
    """Refuse a kind of run that the DAG's `allowed_run_types` leaves out."""
    if spec.allowed_run_types and run_type not in spec.allowed_run_types:
        allowed = listed(spec.allowed_run_types)
        raise BadInput(f"DAG {spec.dag_id!r} allows no {run_type} run, only {allowed} ones.")


def computed_runs(schedule: Schedule, last: Interval | None, now: datetime) -> Iterator[NamedRun]:
    """Yield the runs of a built-in timetable that follow `last`, due or not, with their ids."""
    for run in timetables.runs_after(schedule, last, now):
        yield NamedRun(run, run_id_for(RunType.SCHEDULED, run.logical_date))


def create(
    db: sa.Connection,
    spec: DagSpec,
    dag_version_id: int,
    run_id: str,
    dates: PlannedRun | RunDates,
    run_type: RunType,
    origin: runs.Origin,
    conf: str = "{}",
    ignores_pause: int | None = None,
) -> int | None:
    """Queue a run, with its deadlines. None if its id is taken, or a date that it is to own."""
    pk = runs.create(
        db, spec.dag_id, dag_version_id, run_id, run_type, dates, origin, conf, ignores_pause
    )
    if pk is not None and spec.deadlines:
        deadline_alerts.set_for(db, pk, spec.deadlines)
    return pk


def create_for_date(
    db: sa.Connection,
    spec: DagSpec,
    dag_version_id: int,
    run: NamedRun,
    run_type: RunType,
    conf: str = "{}",
    ignores_pause: int | None = None,
    user: str | None = None,
) -> str | None:
    """Queue a schedule's run, and return its id, or None if its date has a run.

    Its own id may be taken: Airflow 3, whose runs may have been adopted, names them by `run_after`.
    """
    by = TriggeredBy.BACKFILL if run_type is RunType.BACKFILL else TriggeredBy.TIMETABLE
    origin = runs.Origin(by, user)
    by_date, by_due = (
        run_id_for(run_type, d) for d in (run.dates.logical_date, run.dates.run_after)
    )
    for run_id in dict.fromkeys((run.run_id, by_date, by_due, f"{by_date}_2")):
        if create(
            db, spec, dag_version_id, run_id, run.dates, run_type, origin, conf, ignores_pause
        ):
            return run_id
    return None
