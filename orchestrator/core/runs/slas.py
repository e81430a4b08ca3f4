"""Airflow 2's SLAs: a task should be done so long after its run's interval has ended."""

from collections.abc import Iterable
from datetime import datetime

from orchestrator.core.records import RunInfo
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.retries import after
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.states import RunType, TaskState

_MET = (TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED)


def deadlines(dag: DagSpec, run: RunInfo, checked_until: datetime | None) -> dict[str, datetime]:
    """Return, by task id, the deadlines still to be checked. Only scheduled runs have any."""
    if run.run_type is not RunType.SCHEDULED or run.interval_end is None:
        return {}
    every = {t.task_id: after(run.interval_end, t.sla) for t in dag.tasks if t.sla is not None}
    return {task: at for task, at in every.items() if checked_until is None or at > checked_until}


def missed(due: Iterable[str], instances: Iterable[Instance]) -> tuple[str, ...]:
    """Return those of the due tasks that have neither succeeded nor been skipped."""
    unmet = {instance.task_id for instance in instances if instance.state not in _MET}
    return tuple(task_id for task_id in due if task_id in unmet)
