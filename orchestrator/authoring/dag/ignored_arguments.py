"""The arguments that a DAG may be given, and that do nothing here. `check` names each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.tasks import resources
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.mapped_operator import MappedOperator
from orchestrator.authoring.templates.rendering import Resolvable
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.wording import listed

CODE = "ignored-argument"
_NO_SLAS = "Airflow 3, which this file follows, has no SLAs. Use dagrun_timeout."
_LATER = "whatever a task returns for it besides a limit of memory"
_ONE_LAYOUT = "The pages have one layout."
_OF_DAGS = {
    "owner_links": "The pages do not show them. Put the links in doc_md.",
    "default_view": _ONE_LAYOUT,
    "orientation": _ONE_LAYOUT,
    "sla_miss_callback": _NO_SLAS,
}
# Of these, only the amount of memory is used.
_PARTLY = {
    "executor_config": "Every task runs on a worker, which enforces only a limit of memory. "
    "A request reserves nothing, though it raises a lower --task-memory. "
    "Choose among workers with queue=.",
    "resources": "Only ram is enforced. Share out a worker with a pool and pool_slots.",
}
_OF_TASKS = {
    "allow_nested_operators": "An operator can always be executed inside another.",
    "sla": _NO_SLAS,
}


def _in_airflow_3(name: str) -> Callable[[Any], bool]:
    return lambda it: getattr(it, "dag", it).dialect is Dialect.AIRFLOW_3 and getattr(it, name)


_IS_SET: dict[str, Callable[[Any], bool]] = {
    "default_view": lambda dag: "default_view" in vars(dag),
    "orientation": lambda dag: "orientation" in vars(dag),
    "sla_miss_callback": _in_airflow_3("sla_miss_callback"),
    "sla": _in_airflow_3("sla"),
    "allow_nested_operators": lambda task: not task.allow_nested_operators,
}


def _is_set(holder: Any, name: str) -> bool:
    expansion = getattr(holder, "_expansion", None)
    if name in getattr(expansion, "names", ()):
        return True
    return bool(_IS_SET[name](holder) if name in _IS_SET else getattr(holder, name))


def _ignored_parts(task: BaseOperator, name: str) -> list[str]:
    values = [getattr(task, name)]
    if isinstance(task, MappedOperator):
        values += task.values_by_index(name)
    parts = [_LATER] if any(isinstance(value, Resolvable) for value in values) else []
    with suppress(ValueError):  # a malformed size, which is among the file's errors
        for value in values:
            parts += [] if isinstance(value, Resolvable) else resources.ignored_parts(name, value)
    return parts


def warnings_for(dag: DAG, file: str) -> Iterator[LoadWarning]:
    """One warning for each argument of the DAG or its tasks that has no effect."""
    for name, instead in _OF_DAGS.items():
        if _is_set(dag, name):
            message = f"{name} of {dag.dag_id!r} has no effect. {instead}"
            yield LoadWarning(CODE, message, file, dag._line, dag.dag_id)
    for name, instead in _PARTLY.items():
        parts = {task: found for task in dag.tasks if (found := _ignored_parts(task, name))}
        if tasks := list(parts):
            ids = listed([repr(task.task_id) for task in tasks])
            named = list(dict.fromkeys(part for each in parts.values() for part in each if part))
            which = f" in {listed(named)}" if named else ""
            message = f"{name} of {ids} has no effect{which}. {instead}"
            yield LoadWarning(CODE, message, file, tasks[0]._line, dag.dag_id, tasks[0].task_id)
    for name, instead in _OF_TASKS.items():
        if tasks := [task for task in dag.tasks if _is_set(task, name)]:
            ids = listed([repr(task.task_id) for task in tasks])
            message = f"{name} of {ids} has no effect. {instead}"
            yield LoadWarning(CODE, message, file, tasks[0]._line, dag.dag_id, tasks[0].task_id)
