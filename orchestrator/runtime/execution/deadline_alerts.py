"""The parts of a deadline that are user code: working out its time, and calling back."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from inspect import isawaitable
from typing import Any

from orchestrator.airflow_compat.shims.database import Session
from orchestrator.authoring.config.timezone import convert_to_utc, plain_utc
from orchestrator.authoring.context.callables import parameters_of
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.dag.deadlines import DeadlineAlert, SyncCallback, as_alerts
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.extensions.notifiers import BaseNotifier
from orchestrator.authoring.logs import task_log
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.deadlines import MissedDeadline
from orchestrator.protocol.inquiries import DeadlineTime


def due_at(inquiry: DeadlineTime, dag: DAG) -> datetime | None:
    """Work out a deadline that has a reference of the user's, or an interval in a Variable."""
    alert, start = _alert(dag, inquiry.position), inquiry.reference
    if start is None:
        known = {"dag_id": dag.dag_id, "run_id": inquiry.run_id}
        wanted = {name: known[name] for name in known if name in alert.reference.required_kwargs}
        start = alert.reference._evaluate_with(session=Session(), **wanted)
    if start is None:
        return None
    span = alert.interval if isinstance(alert.interval, timedelta) else alert.interval.resolve()
    return plain_utc(start) + span


def callback_for(dag: DAG, run: RunInfo, missed: MissedDeadline) -> Callable[[Any], None]:
    """The call that raises the alert. Its context is plain data, as in Airflow."""
    alert = _alert(dag, missed.position)
    deadline = {"id": missed.id, "deadline_time": convert_to_utc(missed.due_at)}
    context = {"dag_run": _describe(run, dag), "deadline": deadline}

    def call(_: Any) -> None:
        task_log.info("The run has not succeeded by its deadline, %s.", missed.due_at.isoformat())
        target = alert.callback.target()
        result = target(**alert.callback.kwargs, **_context_if_taken(target, context))
        if isinstance(result, BaseNotifier):
            result.context = context
        if callable(result) and isinstance(alert.callback, SyncCallback):
            result(context)
        elif isawaitable(result):
            asyncio.run(_finish(result))

    return call


async def _finish(result: Awaitable[Any]) -> None:
    await result


def _context_if_taken(target: Callable[..., Any], context: dict[str, Any]) -> dict[str, Any]:
    positional, by_keyword, takes_any = parameters_of(target)
    return {"context": context} if takes_any or "context" in (*positional, *by_keyword) else {}


def _alert(dag: DAG, position: int) -> DeadlineAlert:
    if position >= len(alerts := as_alerts(dag.deadline) or []):
        raise AirflowException(f"The DAG {dag.dag_id!r} no longer has that deadline.")
    return alerts[position]


def _describe(run: RunInfo, dag: DAG) -> dict[str, Any]:
    """A run as Airflow's REST API gives it."""
    moments = {
        "logical_date": run.logical_date,
        "queued_at": run.queued_at,
        "start_date": run.started_at,
        "end_date": run.ended_at,
        "data_interval_start": run.interval_start,
        "data_interval_end": run.interval_end,
        "run_after": run.run_after,
    }
    took = run.ended_at - run.started_at if run.ended_at and run.started_at else None
    unknown = ("last_scheduling_decision", "bundle_version", "partition_key", "partition_date")
    return {
        "dag_run_id": run.run_id,
        "dag_id": run.dag_id,
        **{key: at and at.isoformat().replace("+00:00", "Z") for key, at in moments.items()},
        "duration": None if took is None else took.total_seconds(),
        "run_type": str(run.run_type),
        "state": str(run.state),
        "conf": json.loads(run.conf),
        "dag_display_name": dag.dag_display_name,
        "dag_versions": [],
        "triggered_by": run.triggered_by and str(run.triggered_by),
        "triggering_user_name": run.triggering_user,
        "note": run.note,
        **dict.fromkeys(unknown),
    }
