"""Keeping the plan of a custom timetable ahead of need: asking for it, and storing it."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.core.scheduling import stored_plans
from orchestrator.core.scheduling.stored_plans import Plan
from orchestrator.core.spec.schedule import Interval, Schedule
from orchestrator.protocol.cluster.background_jobs import PlanAgain, PlanRuns
from orchestrator.protocol.inquiries import Finding, NextRuns
from orchestrator.store import events
from orchestrator.store.bundles import dags, plans
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import jobs
from orchestrator.store.db.columns import current_time

_MOST, _MOST_AHEAD, _SECONDS = 500, 20, 2.0
_ASK_AGAIN_AFTER = timedelta(minutes=2)  # should the job be given up


def request_plan(
    db: sa.Connection, dag: Dag, schedule: Schedule, last: Interval | None, now: datetime
) -> bool:
    """Have a worker plan the runs after `last`. True if that added a job."""
    kind = PlanAgain if dag.timetable_error else PlanRuns
    inquiry = NextRuns(last, schedule.catchup, _MOST, _MOST_AHEAD, _SECONDS)
    job = kind(dag.dag_id, dag.dag_version_id, inquiry)
    plans.put_off(db, dag.dag_id, now + _ASK_AGAIN_AFTER)
    if is_new := not jobs.exists(db, job):
        jobs.add(db, job)
    return is_new


def finish_plan(db: sa.Connection, job: PlanRuns, finding: Finding) -> None:
    """Store what a worker has found, unless the DAG has moved on, and tell the coordinator."""
    dags.lock(db, job.dag_id)
    if (dag := dags.lookup(db, job.dag_id)) is None or dag.dag_version_id != job.dag_version_id:
        return
    now = current_time(db)
    plan = Plan(job.inquiry.last, finding.runs[:_MOST], finding.is_cut, now)
    if (left := stored_plans.runs_left(plan, dag.last_interval)) is not None:
        plans.put(db, dag.dag_id, dag.dag_version_id, plan)
        schedule = dags.spec(db, dag.dag_version_id).schedule
        # A fault further ahead, as at the end of a calendar, may be mended before it matters.
        error = None if left else finding.fault
        plans.set_status(db, dag.dag_id, stored_plans.replan_at(schedule, left, now), error)
    events.add(db, events.Kind.DAG, dag_id=dag.dag_id)
