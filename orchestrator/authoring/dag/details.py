"""Describes a `DAG` and its tasks beyond what the cluster needs to run them."""

import math
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.logs import display_text
from orchestrator.authoring.tasks.arguments import SETTINGS
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.scheduling.time_zones import zone_name
from orchestrator.core.spec.details import DagDetails, TaskDetails, iso_duration

_TYPE_NAMES: dict[type, str] = {
    kind: kind.__name__ for kind in (str, int, float, bool, list, tuple, dict)
}


def describe(dag: DAG) -> DagDetails:
    by_operator: dict[str, TaskDetails] = {}
    by_task = {}
    for task in dag.tasks:
        own = _describe_task(task)
        if by_operator.setdefault(task.operator_name, own) != own:
            by_task[str(task.task_id)] = own
    defaults = {name: _plain(dag.default_args[name]) for name in SETTINGS & dag.default_args.keys()}
    starts_paused = dag.is_paused_upon_creation
    return DagDetails(
        timezone=zone_name(dag.timezone),
        timetable_class=type(dag.timetable).__name__,
        default_args={name: value for name, value in sorted(defaults.items()) if value is not None},
        owner_links={_text(k): _text(link) for k, link in dict(dag.owner_links).items()},
        template_searchpath=tuple(map(_text, dag.template_searchpath or ())),
        renders_native_objects=bool(dag.render_template_as_native_obj),
        is_paused_upon_creation=None if starts_paused is None else bool(starts_paused),
        by_operator=by_operator,
        by_task=by_task,
    )


def _describe_task(task: BaseOperator) -> TaskDetails:
    # A mapped task has no operator yet, so its class must do.
    declarer = task if type(task) is task.operator_class else task.operator_class
    fields: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    with suppress(Exception):  # either may be a user's property that works only in a running task
        fields = tuple(map(_text, declarer.template_fields))
        links = tuple(map(_text, task.extra_links))
    timeout = task.execution_timeout
    return TaskDetails(
        task.operator_class.__module__,
        fields,
        tuple(_TYPE_NAMES.get(type(vars(task).get(name)), "") for name in fields),
        _text(declarer.ui_color),
        _text(declarer.ui_fgcolor),
        links,
        timeout.total_seconds() if timeout else None,
        bool(task.returns_dag_result),
    )


def _text(value: object) -> str:
    return display_text(str(value))


def _plain(value: Any) -> Any:
    """A setting as JSON, or None if it is something like a callback."""
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return list(map(_text, value))
    if isinstance(value, timedelta):
        return iso_duration(value.total_seconds())
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, str):
        return _text(value)
    return value if type(value) in (bool, int, float) and math.isfinite(value) else None
