"""Runs as the command line and the API show them."""

import json
from collections.abc import Callable

import sqlalchemy as sa

from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.json_views import DeadlineView, RunView, TaskView, iso
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.states import TaskState
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.notices import Usage
from orchestrator.store.bundles import dags
from orchestrator.store.runs import attempts, deadlines, instances, runs, xcoms

_LARGE_BYTES = 64 * 1024


def run_summary(run: runs.Run) -> RunView:
    """Describe a run without its tasks."""
    info, reason, interval = run.info, run.reason, run.info.interval
    if run.cancelled_by and not info.ended_at:
        reason = f"cancelled by {run.cancelled_by}; it ends when its teardowns have"
    return {
        "dag_id": info.dag_id,
        "run_id": info.run_id,
        "run_type": info.run_type,
        "state": info.state,
        "reason": reason,
        "logical_date": iso(info.logical_date),
        "data_interval": [iso(interval.start), iso(interval.end)] if interval else None,
        "run_after": iso(info.run_after),
        "triggered_by": info.triggered_by,
        "triggering_user": info.triggering_user,
        "adopted_from": run.adopted_from,
        "note": info.note,
        "conf": json.loads(run.shown_conf),
        "queued_at": iso(info.queued_at),
        "started_at": iso(info.started_at),
        "ended_at": iso(info.ended_at),
    }


def run_report(
    db: sa.Connection,
    run: runs.Run,
    *,
    return_values: bool = True,
    for_large: Callable[[int], object] | None = None,
) -> RunView:
    """Describe a run with its task instances, in the order in which they were made.

    `for_large` is given an instance's id, and makes what stands for its large return value.
    """
    rows = instances.of_run(db, run.pk)
    values = xcoms.return_values(db, run.pk, for_large and _LARGE_BYTES) if return_values else {}
    used = attempts.latest_usage(db, run.pk)
    first_row: dict[str, int] = {}
    for row in rows:
        first_row.setdefault(row.task_id, row.id)
    tasks = {
        instance_name(row.task_id, row.map_index): task_view(
            row, values.get(row.id), used.get(row.id)
        )
        for row in sorted(rows, key=lambda row: (first_row[row.task_id], row.map_index))
        if row.state is not TaskState.REMOVED or row.tries or row.map_index != UNMAPPED
    }
    for row in rows:
        if for_large and values.get(row.id, "") is None:
            name = instance_name(row.task_id, row.map_index)
            tasks.get(name, pending_view())["return_value"] = for_large(row.id)
    if not rows:  # it has not started
        for task in dags.spec(db, run.dag_version_id).tasks:
            tasks[task.task_id] = pending_view()
    view: RunView = {**run_summary(run), "tasks": tasks}
    if set_for_it := deadline_views(db, run):
        view["deadlines"] = set_for_it
    return view


def deadline_views(db: sa.Connection, run: runs.Run) -> list[DeadlineView]:
    return [
        {"name": each.name, "due_at": iso(each.due_at), "missed": each.missed, "error": each.error}
        for each in deadlines.of_run(db, run.pk)
    ]


def pending_view() -> TaskView:
    return {"state": TaskState.PENDING, "tries": 0, "peak_memory_bytes": None, "cpu_seconds": None}


def task_view(
    row: instances.Row,
    return_value: str | None = None,
    used: Usage | attempts.PastAttempt | None = None,
) -> TaskView:
    view: TaskView = {
        "state": row.state,
        "tries": row.tries,
        "peak_memory_bytes": used.peak_memory_bytes if used else None,
        "cpu_seconds": used.cpu_seconds if used else None,
    }
    if return_value is not None:
        view["return_value"] = xcom_codec.to_plain(return_value)
    if row.tries:
        view["worker"], view["started_at"] = row.worker, iso(row.started_at)
        if row.ended_at:
            view["ended_at"] = iso(row.ended_at)
    if row.reason:
        view["reason"] = row.reason
    if row.map_label:
        view["label"] = row.map_label
    if row.note:
        view["note"] = row.note
    return view
