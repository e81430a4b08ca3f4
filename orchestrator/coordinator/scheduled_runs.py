"""Creates the runs that a timetable or an asset calls for."""

from datetime import datetime
from typing import NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from orchestrator.core.scheduling import stored_plans
from orchestrator.core.scheduling.asset_conditions import is_met, keys_in, keys_of
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.schedule import (
    Continuous,
    Custom,
    Interval,
    NamedRun,
    RunDates,
    Schedule,
)
from orchestrator.core.states import RunType, TriggeredBy
from orchestrator.core.validation import run_id_for, undated_run_id
from orchestrator.protocol.transport import JOBS, Outbox
from orchestrator.services.dags import planning
from orchestrator.services.runs import new_runs
from orchestrator.store.bundles import dags, plans
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import assets, runs

_MOST_AT_ONCE = 200


def make_due_runs(
    db: sa.Connection, dag: Dag, spec: DagSpec, now: datetime, outbox: Outbox
) -> bool:
    """Create as many due runs as `max_active_runs` allows. True if more may wait for room."""
    if dag.awaits_choice(spec):
        dags.set_next_run(db, dag.dag_id, dag.last_interval, None)
        return False
    most = 1 if isinstance(spec.schedule.timetable, Continuous) else spec.max_active_runs
    room = 0 if dag.paused else runs.room_for(db, dag.dag_id, most)
    if room > 0 and spec.schedule.assets and make_asset_run(db, dag, spec, now):
        room -= 1
    last, schedule = dag.last_interval, spec.schedule
    plan = _stored_plan(db, dag, schedule, now) if isinstance(schedule.timetable, Custom) else None
    coming = iter(plan.left) if plan else new_runs.computed_runs(schedule, last, now)
    run = next(coming, None)
    for _ in range(_MOST_AT_ONCE):
        if room <= 0 or run is None or run.dates.run_after > now:
            break
        date = run.dates.logical_date
        # A backfill, or a person, may have run this date already.
        if not runs.logical_dates(db, dag.dag_id, date, date):
            new_runs.create_for_date(db, spec, dag.dag_version_id, run, RunType.SCHEDULED)
            room -= 1
        last, run = run.dates.interval, next(coming, None)
    following = run.dates if run else None
    if (last, following and following.run_after) != (dag.last_interval, dag.next_run_at):
        dags.set_next_run(db, dag.dag_id, last, following)
    is_due = following is not None and following.run_after <= now
    # As in Airflow, a timetable is asked again after each run. A catch-up uses up its plan first.
    is_used = plan and last != plan.after and not is_due
    if plan and (plan.is_old or is_used) and planning.request_plan(db, dag, schedule, last, now):
        outbox.wakeups.add(JOBS)
    return room <= 0 and (is_due or schedule.assets is not None)


class _UsablePlan(NamedTuple):
    """What still holds of a custom timetable's plan."""

    after: Interval | None
    left: tuple[NamedRun, ...]
    is_old: bool


def _stored_plan(db: sa.Connection, dag: Dag, schedule: Schedule, now: datetime) -> _UsablePlan:
    plan = plans.lookup(db, dag.dag_id, dag.dag_version_id)
    if plan is None or (left := stored_plans.runs_left(plan, dag.last_interval)) is None:
        return _UsablePlan(None, (), is_old=True)
    if dag.paused:
        return _UsablePlan(dag.last_interval, left, is_old=False)
    if not schedule.catchup and stored_plans.is_overtaken(plan, left, now):
        return _UsablePlan(None, (), is_old=True)
    return _UsablePlan(plan.after, left, dag.replan_at is None or dag.replan_at <= now)


def make_asset_run(db: sa.Connection, dag: Dag, spec: DagSpec, now: datetime) -> int | None:
    """Create a run if the waiting asset events meet the DAG's condition, and return its key."""
    schedule = spec.schedule
    assert schedule.assets
    # Updates of a frequent asset pile up while a rare one is awaited.
    wanted = keys_in(schedule.assets)
    possible = {key for key in wanted if assets.may_wait(db, dag.dag_id, key)}
    waiting = assets.waiting(db, dag.dag_id) if is_met(schedule.assets, possible) else {}
    # Some may be left from an earlier schedule.
    waiting = {pk: event for pk, event in waiting.items() if keys_of(event.update) & wanted}
    keys = {key for event in waiting.values() for key in keys_of(event.update)}
    if not is_met(schedule.assets, keys):
        return None
    run_type, origin = RunType.ASSET_TRIGGERED, runs.Origin(TriggeredBy.ASSET)
    if dag.dialect.is_surely_3:
        dates, run_id = RunDates(None, None, now), undated_run_id(run_type, now, uuid4().hex)
    else:
        covered = [event.interval for event in waiting.values()]
        span = Interval(min(each.start for each in covered), max(each.end for each in covered))
        dates, run_id = RunDates(now, span, now), run_id_for(run_type, now)
    pk = new_runs.create(db, spec, dag.dag_version_id, run_id, dates, run_type, origin)
    if pk is not None:
        assets.attach(db, dag.dag_id, waiting, pk)
    return pk
