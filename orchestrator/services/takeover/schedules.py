"""What a DAG's schedule gives around a move: on the other side's terms, and in the time between."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, islice, takewhile

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import (
    Continuous,
    CronIntervals,
    CronTicks,
    Custom,
    Events,
    Interval,
    NamedRun,
    Once,
    PlannedRun,
    Schedule,
)
from orchestrator.protocol.inquiries import NextRuns
from orchestrator.protocol.takeover import NextRunQuery, Outlook
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import new_runs
from orchestrator.services.takeover import own_runs
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import adopted_history, assets, runs

_LISTING_SECONDS = 15.0
_HANDOVER = timedelta(seconds=30)  # that Airflow may take to start a run once it is unpaused
_REPEATS_SHOWN = 3


def next_run(
    cluster: Cluster, caller: Principal, dag_id: str, query: NextRunQuery
) -> PlannedRun | None:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        dag = dags.get_present(db, dag_id)
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
    first = next(
        _following(cluster, dag, spec.schedule_as(query.dialect), query.last, query.at), None
    )
    return first.dates if first else None


def missed(
    cluster: Cluster, dag: Dag, last: Interval | None, ahead: timedelta = timedelta()
) -> list[NamedRun]:
    """The runs that have come due while a move had the DAG paused on both sides.

    A schedule that catches up needs no such list. Some of the dates may have a run already.
    """
    with cluster.database.connect() as db:
        schedule = cluster.graphs.get(db, dag.dag_version_id).spec.schedule
        until = current_time(db) + ahead
    takeover, timetable = dag.takeover, schedule.timetable
    if not (takeover and takeover.was_paused is False and (stopped_at := takeover.stopped_at)):
        return []
    if schedule.catchup or isinstance(timetable, Once | Continuous | None):
        return []
    if isinstance(timetable, Custom):  # which reads the clock itself
        every = _following(cluster, dag, replace(schedule, catchup=True), last, until, every=True)
        due = [run for run in every if run.dates.run_after <= until] if last else []
        return due[max(0, sum(run.dates.run_after <= stopped_at for run in due) - 1) :]
    # Fixed dates are found before `last` too, where Airflow went on after a first try at the move.
    anchor = None if isinstance(timetable, CronIntervals | CronTicks | Events) else last
    coming = _following(cluster, dag, schedule, anchor, stopped_at)
    return [
        run
        for run in islice(
            takewhile(lambda r: r.dates.run_after <= until, coming), limits.BACKFILL_RUNS
        )
        if run.dates.run_after > stopped_at or last is None or run.dates.interval.end > last.end
    ]


def outlook(cluster: Cluster, caller: Principal, dag_id: str, theirs: PlannedRun | None) -> Outlook:
    """Follow Airflow's scheduler from its next run until it is past the time that we covered."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.MANAGE, dag_id)
        schedule = cluster.graphs.get(db, dag.dag_version_id).spec.schedule
        pk = adopted_history.last_automated_pk(db, dag_id)
        last = own_runs.as_past(runs.by_pk(db, pk)) if pk else None
        waiting = tuple(sorted({event.update.uri for event in assets.waiting(db, dag_id).values()}))
        now = current_time(db)
    behind = _behind(cluster, dag, schedule, theirs, now)
    with cluster.database.connect() as db:
        dates = [run.logical_date for run in behind]
        taken = runs.logical_dates(db, dag_id, min(dates), max(dates)) if dates else set()
    repeats = [run for run in behind if run.logical_date not in taken]
    due = [run.dates.run_after for run in missed(cluster, dag, dag.last_interval, _HANDOVER)]
    would_skip = len(due) > 1 and due[0] <= now
    passes = len(behind) - len(repeats)
    return Outlook(last, passes, tuple(repeats[:_REPEATS_SHOWN]), would_skip, waiting)


def _behind(
    cluster: Cluster, dag: Dag, schedule: Schedule, theirs: PlannedRun | None, now: datetime
) -> list[PlannedRun]:
    """Airflow's coming runs, as far as they begin or are due before our next one would."""
    last = dag.last_interval
    if theirs is None or last is None or isinstance(schedule.timetable, Continuous):
        return []
    ours = next(_following(cluster, dag, replace(schedule, catchup=True), last, now), None)

    def is_behind(run: PlannedRun) -> bool:
        if ours is None:
            return run.logical_date <= last.start
        return run.logical_date < ours.dates.logical_date

    later = _following(cluster, dag, schedule, theirs.interval, now, every=True)
    coming = chain([theirs], (run.dates for run in later))
    return list(islice(takewhile(is_behind, coming), limits.BACKFILL_RUNS))


def _following(
    cluster: Cluster,
    dag: Dag,
    schedule: Schedule,
    last: Interval | None,
    now: datetime,
    *,
    every: bool = False,
) -> Iterator[NamedRun]:
    """The runs after `last`. A custom timetable gives one, or `every` one that is due."""
    if isinstance(schedule.timetable, Custom):
        most = limits.BACKFILL_RUNS if every else 1
        inquiry = NextRuns(last, schedule.catchup, most, 1, _LISTING_SECONDS)
        yield from inquiries.runs_of(dag.dag_id, inquiries.ask(cluster, dag, inquiry))
    else:
        yield from new_runs.computed_runs(schedule, last, now)
