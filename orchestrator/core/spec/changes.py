"""Works out what a new version of a bundle adds, changes and removes."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.spec.dag import DagSpec, TaskSpec
from orchestrator.core.spec.details import DagDetails


class DagChange(Struct, frozen=True):
    """How one DAG differs between two versions of its bundle."""

    dag_id: str
    change: Literal["added", "changed", "removed", "same", "kept"]  # kept: its file is broken
    tasks_added: tuple[str, ...] = ()
    tasks_changed: tuple[str, ...] = ()
    tasks_removed: tuple[str, ...] = ()


def compare(before: Mapping[str, DagSpec], after: Mapping[str, DagSpec]) -> tuple[DagChange, ...]:
    """Return the change of each DAG that is in either version."""
    return tuple(
        _compare_dag(dag_id, before.get(dag_id), after.get(dag_id))
        for dag_id in sorted(before.keys() | after.keys())
    )


def any_changed(before: Mapping[str, DagSpec], after: Mapping[str, DagSpec]) -> bool:
    """Whether any DAG was added, changed or removed."""
    return any(change.change != "same" for change in compare(before, after))


def _compare_dag(dag_id: str, before: DagSpec | None, after: DagSpec | None) -> DagChange:
    if before == after:
        return DagChange(dag_id, "same")
    old, new = _tasks(before), _tasks(after)
    added = tuple(task_id for task_id in new if task_id not in old)
    removed = tuple(task_id for task_id in old if task_id not in new)
    changed = tuple(task_id for task_id in new if old.get(task_id, new[task_id]) != new[task_id])
    if before is None or after is None:
        return DagChange(dag_id, "removed" if after is None else "added", added, (), removed)
    same = old == new and _settings(before) == _settings(after)
    return DagChange(dag_id, "same" if same else "changed", added, changed, removed)


def _tasks(spec: DagSpec | None) -> dict[str, TaskSpec]:
    tasks = spec.tasks if spec else ()
    # Older specs lack the last four.
    ignored = dict.fromkeys(
        ("line", "task_type", "waits_for_dag", "waits_for_tasks", "triggers_dag")
    )
    return {task.task_id: replace(task, **ignored) for task in tasks}


def _settings(spec: DagSpec) -> DagSpec:
    dialect = replace(spec.dialect, reason="")
    return replace(spec, tasks=(), line=None, dialect=dialect, details=DagDetails())
