"""Telling a DAG's owners that tasks have missed their SLA, as Airflow 2 does."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from html import escape
from typing import Any

from orchestrator.authoring.config import timezone
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.tasks.arguments import as_list
from orchestrator.core.states import TaskState


@dataclass
class SlaMiss:
    """One task's missed SLA, as `sla_miss_callback` gets it."""

    dag_id: str
    task_id: str
    execution_date: datetime | None
    timestamp: datetime
    description: str | None = None
    email_sent: bool = False
    notification_sent: bool = False


def notifications(dag: DAG, run: DagRun, task_ids: Sequence[str]) -> list[Any]:
    """The callbacks and the email for these misses. Each takes a context, and ignores it."""
    date = run.logical_date
    misses = [SlaMiss(dag.dag_id, task_id, date, timezone.utcnow()) for task_id in task_ids]
    blocking = [ti for ti in run.get_task_instances() if ti.state != TaskState.SUCCESS]
    when = date.isoformat() if date else ""
    late = "\n".join(f"{task_id} on {when}" for task_id in task_ids)
    in_the_way = "\n".join(f"{ti.task_id} on {when}" for ti in blocking)
    arguments = (dag, late, in_the_way, misses, blocking)
    calls = [partial(callback, *arguments) for callback in as_list(dag.sla_miss_callback)]
    if addresses := sorted({to for t in task_ids for to in as_list(dag.get_task(t).email)}):
        calls.append(partial(_send, addresses, dag.dag_id, late))
    return [lambda context, call=call: call() for call in calls]


def _send(addresses: list[str], dag_id: str, late: str) -> None:
    from orchestrator.operators.email.sending import send_email

    html = f"<p>These tasks were not done in time:</p>\n<pre>{escape(late)}</pre>"
    send_email(addresses, f"SLA missed in {dag_id}", html)
