"""Which runs a DAG's schedule will start: worked out here, or by a worker if it is custom."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from orchestrator.core.errors import Unreachable
from orchestrator.core.scheduling import stored_plans, timetables
from orchestrator.core.spec.dag import DagSpec, Dialect
from orchestrator.core.spec.schedule import Custom, PlannedRun, Schedule
from orchestrator.protocol.inquiries import Finding, NextRuns
from orchestrator.services import inquiries
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import plans
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import runs

_MOST_COUNTED = 10_000
_COUNTING_SECONDS, _LISTING_SECONDS = 1.0, 15.0
_PATIENCE_SECONDS = 10.0
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Forecast(NamedTuple):
    """What unpausing a DAG would start at once, as one version of Airflow reads its file."""

    dialect: Dialect
    runs_due: int
    more: bool  # counting stopped at `runs_due`
    first: PlannedRun | None
    unknown: str | None = None  # why a custom timetable's runs cannot be told


def on_unpause(cluster: Cluster, dag: Dag, spec: DagSpec, now: datetime) -> list[Forecast]:
    """One forecast, or two if a person must choose the version of Airflow."""
    readings = {spec.dialect.version: spec.schedule}
    if spec.other_schedule is not None and dag.awaits_choice(spec):
        (other,) = set(Dialect) - {spec.dialect.version}
        readings[other] = spec.other_schedule
    return [_forecast(cluster, dag, *reading, now) for reading in readings.items()]


def _forecast(
    cluster: Cluster, dag: Dag, dialect: Dialect, schedule: Schedule, now: datetime
) -> Forecast:
    if not isinstance(schedule.timetable, Custom):
        taken = _taken_dates(cluster, dag, timetables.next_run(schedule, dag.last_interval, now))
        first = next(_free(timetables.runs_after(schedule, dag.last_interval, now), taken), None)
        due = timetables.count_due(schedule, dag.last_interval, now, _MOST_COUNTED + 1, taken)
        return Forecast(dialect, min(due, _MOST_COUNTED), due > _MOST_COUNTED, first)
    found = _custom_runs(cluster, dag, schedule)
    if not found.runs:
        return Forecast(dialect, 0, False, None, found.fault)
    planned = [run.dates for run in found.runs]
    free = list(_free(planned, _taken_dates(cluster, dag, planned[0])))
    more = found.is_cut and not found.fault and all(run.run_after <= now for run in planned)
    return Forecast(
        dialect, sum(run.run_after <= now for run in free), more, next(iter(free), None)
    )


def _taken_dates(cluster: Cluster, dag: Dag, first: PlannedRun | None) -> set[datetime]:
    """The dates from `first` on that have a run already, which the schedule will pass over."""
    if first is None:
        return set()
    with cluster.database.connect() as db:
        return runs.logical_dates(db, dag.dag_id, first.logical_date, _END_OF_TIME)


def _free(planned: Iterable[PlannedRun], taken: set[datetime]) -> Iterator[PlannedRun]:
    return (run for run in planned if run.logical_date not in taken)


def _custom_runs(cluster: Cluster, dag: Dag, schedule: Schedule) -> Finding:
    if dag.timetable_error or not dag.present:
        return Finding(fault=dag.timetable_error)
    if not (dag.paused or dag.is_in_doubt):  # so its plan is kept fresh
        with cluster.database.connect() as db:
            plan = plans.lookup(db, dag.dag_id, dag.dag_version_id)
        if plan and (left := stored_plans.runs_left(plan, dag.last_interval)) is not None:
            return Finding(left, plan.is_cut)
        return Finding(fault="A worker has yet to ask its timetable.")
    inquiry = NextRuns(dag.last_interval, schedule.catchup, _MOST_COUNTED, 1, _COUNTING_SECONDS)
    try:
        return inquiries.ask(cluster, dag, inquiry, _PATIENCE_SECONDS)
    except Unreachable as error:
        return Finding(fault=str(error))


def upcoming(
    cluster: Cluster, dag: Dag, schedule: Schedule, count: int, now: datetime
) -> list[PlannedRun]:
    """The next runs that the schedule will make."""

    def planned(most: int) -> list[PlannedRun]:
        if not isinstance(schedule.timetable, Custom):
            return list(islice(timetables.runs_after(schedule, dag.last_interval, now), most))
        inquiry = NextRuns(dag.last_interval, schedule.catchup, most, most, _LISTING_SECONDS)
        found = inquiries.ask(cluster, dag, inquiry)
        return [run.dates for run in inquiries.runs_of(dag.dag_id, found)]

    coming = planned(count)
    taken = _taken_dates(cluster, dag, next(iter(coming), None))
    if any(run.logical_date in taken for run in coming):
        coming = planned(count + len(taken))
    return list(islice(_free(coming, taken), count))
