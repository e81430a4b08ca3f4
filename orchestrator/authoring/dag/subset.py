"""`dag.partial_subset()`: a copy of a DAG that has only some of its tasks."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from orchestrator.authoring.graph.ids import IdNumbering
from orchestrator.core.spec.dag import Dialect

if TYPE_CHECKING:
    from orchestrator.authoring.dag.dag import DAG
    from orchestrator.authoring.graph.task_group import TaskGroup
    from orchestrator.authoring.tasks.base_operator import BaseOperator

Wanted = str | re.Pattern[str] | Iterable[str]


def matching(dag: DAG, wanted: Wanted) -> list[BaseOperator]:
    """The tasks with the wanted ids.

    A single string is a pattern in Airflow 2, and a part of an id in Airflow 3.
    """
    if isinstance(wanted, str) and dag.dialect is Dialect.AIRFLOW_3:
        wanted = re.escape(wanted)
    if isinstance(wanted, str | re.Pattern):
        return [task for task in dag.tasks if re.search(wanted, task.task_id)]
    ids = set(wanted)
    return [task for task in dag.tasks if task.task_id in ids]


def with_relatives(
    tasks: list[BaseOperator], downstream: bool, upstream: bool, depth: int | None
) -> set[BaseOperator]:
    """Add the tasks before or after these.

    A task also brings its setups and their teardowns along, and a setup its teardowns.
    """
    below = {each for task in tasks if downstream for each in task.get_flat_relatives(False, depth)}
    chosen = {*tasks, *below}
    for task in list(chosen):
        if upstream and task in tasks:
            chosen.update(task.get_upstreams_follow_setups(depth))
        elif not (task.is_setup or task.is_teardown):
            chosen.update(task.get_upstreams_only_setups_and_teardowns())
    return chosen.union(*(task._teardowns_of(task) for task in tasks))


def copy_with(dag: DAG, ids: set[str]) -> DAG:
    """Copy a DAG, keeping only these tasks and the groups that hold them."""
    part = copy.copy(dag)
    part.default_args, part.params = dict(dag.default_args), dag.params
    part.task_dict = {id: copy.copy(task) for id, task in dag.task_dict.items() if id in ids}
    part.task_group_dict = {}
    part.task_group = _copy_group(dag.task_group, part, None)
    groups = part.task_group_dict.keys()
    nodes: list[BaseOperator | TaskGroup] = [*part.tasks, *part.task_group_dict.values()]
    for node in nodes:
        node.upstream_task_ids = node.upstream_task_ids & ids
        node.downstream_task_ids = node.downstream_task_ids & ids
    for group in part.task_group_dict.values():
        group.upstream_group_ids = group.upstream_group_ids.intersection(groups)
        group.downstream_group_ids = group.downstream_group_ids.intersection(groups)
    part._id_lines = {id: line for id, line in dag._id_lines.items() if id in ids or id in groups}
    part._numbering = IdNumbering(part._id_lines)
    part._edge_lines = dict(dag._edge_lines)
    part._edge_labels = {e: text for e, text in dag._edge_labels.items() if ids.issuperset(e)}
    part.partial = len(ids) < len(dag.task_dict)
    return part


def _copy_group(group: TaskGroup, part: DAG, parent: TaskGroup | None) -> TaskGroup:
    twin = copy.copy(group)
    twin.dag, twin.parent_group, twin.children, twin._waits_for = part, parent, {}, []
    twin._mapped_group = twin if group._expansion else parent and parent._mapped_group
    for name in group.children:
        if task := part.task_dict.get(name):
            task._dag, task.task_group, twin.children[name] = part, twin, task
        elif name in group.dag.task_group_dict:
            copied = _copy_group(group.dag.task_group_dict[name], part, twin)
            if copied.children:
                twin.children[name] = part.task_group_dict[name] = copied
    return twin
