"""Setting the deadlines of a run, and having a worker raise the alert for one that is missed."""

from datetime import datetime, timedelta
from statistics import fmean
from uuid import uuid4

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.records import RunInfo
from orchestrator.core.runs.retries import after
from orchestrator.core.spec.deadlines import DeadlineSpec, MissedDeadline, Reference
from orchestrator.core.states import RunState
from orchestrator.protocol.cluster.background_jobs import RunCallbacks, SetDeadline
from orchestrator.protocol.inquiries import DeadlineTime, Finding
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import deadlines, runs
from orchestrator.store.runs.deadlines import Deadline


def set_for(db: sa.Connection, run_pk: int, alerts: tuple[DeadlineSpec, ...]) -> None:
    """Give a new run its deadlines. A worker works out those that take user code or a Variable."""
    run = runs.by_pk(db, run_pk)
    for position, alert in enumerate(alerts[: limits.DEADLINES_PER_DAG]):
        start = _reference(db, run.info, alert)
        if start is None and alert.reference is not Reference.CUSTOM:
            continue  # no logical date, or too few runs for an average
        queued_at = start if alert.reference is Reference.QUEUED_AT else None
        deadline = Deadline(run_pk, position, run.dag_version_id, alert.name, queued_at=queued_at)
        if start and alert.seconds is not None:
            deadline = deadline._replace(due_at=start + timedelta(seconds=alert.seconds))
        else:
            inquiry = DeadlineTime(run.info.run_id, position, start)
            jobs.add(db, SetDeadline(run.info.dag_id, run.dag_version_id, inquiry, run_pk))
        deadlines.add(db, deadline)


def _reference(db: sa.Connection, run: RunInfo, alert: DeadlineSpec) -> datetime | None:
    match alert.reference:
        case Reference.LOGICAL_DATE:
            return run.logical_date
        case Reference.QUEUED_AT:
            return run.queued_at
        case Reference.AVERAGE_RUNTIME if run.queued_at:
            took = deadlines.latest_durations(db, run.dag_id, alert.max_runs)
            if took and len(took) >= alert.min_runs:
                return after(run.queued_at, fmean(took))
    return alert.fixed


def finish_setting(db: sa.Connection, job: SetDeadline, finding: Finding, now: datetime) -> None:
    """Store the time that a worker has found, or why it found none."""
    deadlines.update(
        db, job.run_pk, job.inquiry.position, due_at=finding.moment, error=finding.fault
    )
    settle(db, deadlines.of_run(db, job.run_pk), now)


def start_again(db: sa.Connection, run_pk: int, before: RunInfo, now: datetime) -> None:
    """Update the open deadlines of a run that is queued again.

    One that it had met stays met. One that counts from when the run was queued starts again.
    """
    for each in deadlines.of_run(db, run_pk):
        if each.due_at and _has_met(before, each.due_at):
            deadlines.update(db, run_pk, each.position, missed=False, closed_at=now)
        elif each.queued_at and each.due_at:
            due_at = now + (each.due_at - each.queued_at)
            deadlines.update(db, run_pk, each.position, due_at=due_at, queued_at=now)


def settle(db: sa.Connection, among: list[Deadline], now: datetime) -> bool:
    """Close the deadlines that are due, with a job for each that was missed. True if any was."""
    has_jobs = False
    for each in among:
        if not (each.due_at and each.due_at <= now and (run := runs.lookup_pk(db, each.run_pk))):
            continue
        is_missed = not _has_met(run.info, each.due_at)
        closed = deadlines.update(db, each.run_pk, each.position, missed=is_missed, closed_at=now)
        if closed and is_missed:
            missed = MissedDeadline(str(uuid4()), each.position, each.due_at)
            owed = RunCallbacks(run.pk, each.dag_version_id, run.info, "deadline", deadline=missed)
            jobs.add(db, owed)
            has_jobs = True
    return has_jobs


def _has_met(run: RunInfo, due_at: datetime) -> bool:
    """As in Airflow, a run that has failed early still misses its deadline."""
    return run.state is RunState.SUCCESS and run.ended_at is not None and run.ended_at <= due_at
