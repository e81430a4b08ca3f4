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

_EMPTY: dict[str | None, object] = {"str": "", "list": [], "tuple": [], "dict": {}}
_USUAL_TYPES = {"op_args": "list", "op_kwargs": "dict"}  # a mapped task has no values as it loads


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
    """They are stored as text, and empty ones not at all. Their types in the file tell the rest."""
    record, task, details = entry.record, entry.task, entry.code.graph.spec.details
    types: dict[str, str] = {}
    if task and record.worker:
        own = details.of_task(task.task_id, task.operator)
        types = dict(zip(own.template_fields, own.field_types, strict=False))
    fields = {name: _EMPTY.get(kind or _USUAL_TYPES.get(name)) for name, kind in types.items()}
    for name, text in json.loads(record.rendered or "{}").items():
        kind = types.get(name)
        if kind == "str":
            is_literal = details.renders_native_objects
        else:
            is_literal = bool(kind) or text.startswith(("[", "{", "("))
        fields[name] = _as_value(text) if is_literal else text
    return fields


def _as_value(text: str) -> Any:
    """The value that Python writes as this text, if JSON has such a one."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if repr(value := ast.literal_eval(text)) == text:
            return json.loads(json.dumps(value, allow_nan=False))
    return text
