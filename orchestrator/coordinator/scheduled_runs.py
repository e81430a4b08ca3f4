"""Creates the runs that a timetable or an asset calls for."""

from datetime import datetime

import sqlalchemy as sa

from orchestrator.core.scheduling import timetables
from orchestrator.core.scheduling.asset_conditions import is_met, keys_in, keys_of
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.schedule import Continuous, Interval, PlannedRun, Schedule
from orchestrator.core.states import RunType
from orchestrator.core.validation import run_id_for
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import assets, runs

_MOST_AT_ONCE = 200


def make_due_runs(db: sa.Connection, dag: Dag, spec: DagSpec, now: datetime) -> bool:
    """Create as many due runs as `max_active_runs` allows. True if more may wait for room."""
    if dag.awaits_choice(spec):
        dags.set_next_run(db, dag.dag_id, dag.last_interval, None)
        return False
    most = 1 if isinstance(spec.schedule.timetable, Continuous) else spec.max_active_runs
    room = 0 if dag.paused else runs.room_for(db, dag.dag_id, most)
    if room > 0 and spec.schedule.assets and _make_asset_run(db, dag, spec.schedule, now):
        room -= 1
    last = dag.last_interval
    plan = timetables.next_run(spec.schedule, last, now)
    for _ in range(_MOST_AT_ONCE):
        if room <= 0 or plan is None or plan.run_after > now:
            break
        # A backfill, or a person, may have run this date already.
        if not runs.logical_dates(db, dag.dag_id, plan.logical_date, plan.logical_date):
            run_id = run_id_for(RunType.SCHEDULED, plan.logical_date)
            runs.create(db, dag.dag_id, dag.dag_version_id, run_id, RunType.SCHEDULED, plan)
            room -= 1
        last = plan.interval
        plan = timetables.next_run(spec.schedule, last, now)
    if (last, plan and plan.run_after) != (dag.last_interval, dag.next_run_at):
        dags.set_next_run(db, dag.dag_id, last, plan)
    is_due = plan is not None and plan.run_after <= now
    return room <= 0 and (is_due or spec.schedule.assets is not None)


def _make_asset_run(db: sa.Connection, dag: Dag, schedule: Schedule, now: datetime) -> bool:
    """Create a run if the waiting asset events meet the DAG's condition. True if it did."""
    assert schedule.assets
    # Updates of a frequent asset pile up while a rare one is awaited.
    wanted = keys_in(schedule.assets)
    possible = {key for key in wanted if assets.may_wait(db, dag.dag_id, key)}
    waiting = assets.waiting(db, dag.dag_id) if is_met(schedule.assets, possible) else {}
    # Some may be left from an earlier schedule.
    waiting = {pk: event for pk, event in waiting.items() if keys_of(event.update) & wanted}
    keys = {key for event in waiting.values() for key in keys_of(event.update)}
    if not is_met(schedule.assets, keys):
        return False
    sources = [event.source for event in waiting.values()]
    span = Interval(min(s.interval_start for s in sources), max(s.interval_end for s in sources))
    run_id = run_id_for(RunType.ASSET_TRIGGERED, now)
    plan = PlannedRun(now, span, now)
    pk = runs.create(db, dag.dag_id, dag.dag_version_id, run_id, RunType.ASSET_TRIGGERED, plan)
    if pk is not None:
        assets.attach(db, dag.dag_id, waiting, pk)
    return pk is not None
