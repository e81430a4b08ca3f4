"""Task instances and their tries."""

import ast
import json
from contextlib import suppress
from typing import Any

from orchestrator.core.records import UNMAPPED
from orchestrator.core.states import TaskState
from orchestrator.services.tasks.instance_search import InstanceEntry
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.versions import V1, Version
from orchestrator.web.airflow_api.views.dags import uuid_of, version_view
from orchestrator.web.airflow_api.views.runs import duration

# A rendered field that is empty is not stored. The others that are missing were None.
_EMPTY_FIELDS: Json = {"op_args": [], "op_kwargs": {}}


def reference_view(entry: InstanceEntry) -> Json:
    """What version 1 answers a change with."""
    record = entry.record
    return {
        "dag_id": record.dag_id,
        "dag_run_id": record.run_id,
        "task_id": record.task_id,
        "execution_date": record.logical_date or record.run_after,
    }


def try_view(version: Version, entry: InstanceEntry) -> Json:
    record, task = entry.record, entry.task
    retries = task.retry.retries if task else 0
    both = {
        "dag_id": record.dag_id,
        "dag_run_id": record.run_id,
        "task_id": record.task_id,
        "task_display_name": (task and task.display_name) or record.task_id,
        "map_index": record.map_index,
        "state": None if record.state is TaskState.PENDING else record.state,
        "try_number": record.try_number,
        "max_tries": retries if record.max_tries is None else record.max_tries,
        "queued_when": record.queued_at,
        "start_date": record.started_at,
        "end_date": record.ended_at,
        "duration": duration(record.started_at, record.ended_at),
        "hostname": record.worker or "",
        "unixname": "",
        "pid": None,
        "executor": None,
        "executor_config": "{}",
        "operator": task and (task.task_type or task.operator),
        "queue": task and task.queue,
        "pool": task.pool if task else "",
        "pool_slots": task.pool_slots if task else 1,
        "priority_weight": entry.weight,
    }
    if version is V1:
        return both
    return {
        **both,
        "dag_display_name": entry.code.display_name,
        "dag_version": version_view(entry.code),
        "operator_name": task and task.operator,
        "scheduled_when": record.queued_at,
    }


def instance_view(version: Version, entry: InstanceEntry) -> Json:
    record = entry.record
    both = {
        **try_view(version, entry),
        "note": record.note,
        "rendered_fields": _rendered_fields(entry),
        "rendered_map_index": record.map_label,
        "trigger": None,
        "triggerer_job": None,
    }
    if version is V1:
        return {**both, **reference_view(entry), "sla_miss": None}
    index = None if record.map_index == UNMAPPED else str(record.map_index)
    return {
        **both,
        "id": uuid_of("instance", record.run_pk, record.task_id, record.map_index),
        "logical_date": record.logical_date,
        "run_after": record.run_after,
        "rendered_map_index": record.map_label or index,
    }


def _rendered_fields(entry: InstanceEntry) -> Json:
    record, task = entry.record, entry.task
    stored = {name: _as_value(text) for name, text in json.loads(record.rendered or "{}").items()}
    if not (task and record.worker):
        return stored
    names = entry.code.graph.spec.details.of_task(task.task_id, task.operator).template_fields
    return {name: _EMPTY_FIELDS.get(name) for name in names} | stored


def _as_value(text: str) -> Any:
    """A list or a dict is stored as Python writes it. Give it back its shape."""
    if text.startswith(("[", "{", "(")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if repr(value := ast.literal_eval(text)) == text:
                return json.loads(json.dumps(value, allow_nan=False))
    return text
