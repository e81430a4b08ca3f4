"""The tasks of a DAG, the edges between them, and the checks on the finished graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING, cast

from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.exceptions import (
    AirflowDagCycleException,
    AirflowException,
    DuplicateTaskIdFound,
    InvalidGraph,
    NodeNotFound,
    TaskNotFound,
)
from orchestrator.authoring.graph import scope
from orchestrator.authoring.graph.ids import IdNumbering
from orchestrator.core import limits
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.dag import TriggerRule

if TYPE_CHECKING:
    from orchestrator.authoring.dag.dag import DAG
    from orchestrator.authoring.graph.task_group import TaskGroup
    from orchestrator.authoring.tasks.base_operator import BaseOperator


class TaskGraph:
    """The part of `DAG` that holds its tasks, groups and edges, with the line that made each."""

    def __init__(self, dag_id: str) -> None:
        self.dag_id = dag_id
        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self._id_lines: dict[str, int | None] = {}
        self._edge_lines: dict[tuple[str, str], int] = {}
        self._edge_labels: dict[tuple[str, str], str] = {}
        self._numbering = IdNumbering(self._id_lines)

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @overridable_property
    def tasks_upstream_of_teardowns(self) -> list[BaseOperator]:
        return [
            task for end in self.teardowns for task in end.upstream_list if not task.is_teardown
        ]

    def __getitem__(self, node_id: str) -> BaseOperator | TaskGroup:
        if node_id not in self._id_lines:
            hint = did_you_mean(str(node_id), self._id_lines)
            raise NodeNotFound(f"DAG {self.dag_id!r} has no task or group {node_id!r}.{hint}")
        return self.task_dict.get(node_id) or self.task_group_dict[node_id]

    __iter__ = None  # or Python would take `__getitem__` for that of a list

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def get_task(self, task_id: str) -> BaseOperator:
        if task_id not in self.task_dict:
            hint = did_you_mean(str(task_id), self.task_dict)
            raise TaskNotFound(f"DAG {self.dag_id!r} has no task {task_id!r}.{hint}")
        return self.task_dict[task_id]

    def add_task(self, task: BaseOperator) -> None:
        if task._dag is not self:
            scope.current_group(cast("DAG", self)).add(task)

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def _register(self, task: BaseOperator) -> None:
        if task._dag is not None:
            raise InvalidGraph(
                f"Task {task.task_id!r} is in the DAG {task.dag_id!r}, so it cannot be ordered "
                f"with those of {self.dag_id!r}. Use TriggerDagRunOperator or ExternalTaskSensor."
            )
        if len(self.task_dict) == limits.TASKS_PER_DAG:
            raise AirflowException(f"A DAG may have {limits.TASKS_PER_DAG:,} tasks, and no more.")
        self._claim_id(task.task_id, task._line)
        self.task_dict[task.task_id] = task
        task._dag = cast("DAG", self)

    def _claim_id(self, node_id: str, line: int | None) -> None:
        if node_id in self._id_lines:
            first = self._id_lines[node_id]
            raise DuplicateTaskIdFound(
                f"Duplicate task id {node_id!r}: DAG {self.dag_id!r} already has a "
                f"{'task' if node_id in self.task_dict else 'group'} of that name"
                f"{f', from line {first}' if first else ''}."
            )
        self._id_lines[node_id] = line

    def add_edge(
        self, source: BaseOperator, target: BaseOperator, line: int | None, label: str | None
    ) -> None:
        if source._dag is not target._dag:
            self.add_tasks((source, target))
        source.downstream_task_ids.add(target.task_id)
        target.upstream_task_ids.add(source.task_id)
        if line:
            self._edge_lines.setdefault((source.task_id, target.task_id), line)
        if label:
            self._edge_labels[source.task_id, target.task_id] = label

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.get_task(upstream_task_id).set_downstream(self.get_task(downstream_task_id))

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, str]:
        label = self._edge_labels.get((upstream_task_id, downstream_task_id))
        return {"label": label} if label else {}

    def set_edge_info(
        self, upstream_task_id: str, downstream_task_id: str, info: dict[str, str]
    ) -> None:
        if label := info.get("label"):
            self._edge_labels[upstream_task_id, downstream_task_id] = label
        else:
            self._edge_labels.pop((upstream_task_id, downstream_task_id), None)

    @overridable_property
    def edge_info(self) -> dict[str, dict[str, dict[str, str]]]:
        info: dict[str, dict[str, dict[str, str]]] = {}
        for (source, target), label in self._edge_labels.items():
            info.setdefault(source, {})[target] = {"label": label}
        return info

    def get_tree_view(self) -> str:
        def lines(tasks: list[BaseOperator], depth: int) -> Iterator[str]:
            for task in sorted(tasks, key=lambda task: task.task_id):
                yield f"{'    ' * depth}{task}\n"
                yield from lines(task.downstream_list, depth + 1)

        return "".join(lines(self.roots, 0))

    def tree_view(self) -> None:
        print(self.get_tree_view(), end="")

    def topological_sort(self) -> Sequence[BaseOperator]:
        return tuple(self.task_dict[task_id] for task_id in in_order(self))

    def check_cycle(self) -> None:
        in_order(self)


_LONGEST_CYCLE_SHOWN = 30
_FAIL_FAST_RULES = (TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_SETUP_SUCCESS)


@contextmanager
def errors_at_line(line: int | None) -> Iterator[None]:
    """Mark any error in the block with a line of the DAG file, which has finished running."""
    try:
        yield
    except Exception as error:
        vars(error).setdefault("dag_file_line", line)
        raise


def in_order(graph: TaskGraph) -> list[str]:
    """The tasks' ids, each after those that it waits for. Raises if there is a cycle."""
    upstream = {task.task_id: sorted(task.upstream_task_ids) for task in graph.tasks}
    try:
        return list(TopologicalSorter(upstream).static_order())
    except CycleError as error:
        cycle: list[str] = error.args[1]
    closed_at = max(graph._edge_lines.get(edge, 0) for edge in pairwise(cycle))
    if len(cycle) > _LONGEST_CYCLE_SHOWN:
        cycle[_LONGEST_CYCLE_SHOWN - 3 : -3] = ["…"]
    with errors_at_line(closed_at or None):
        raise AirflowDagCycleException(f"DAG {graph.dag_id!r} has a cycle: {' -> '.join(cycle)}.")


def check_cycle(dag: TaskGraph) -> None:
    in_order(dag)


def validate(dag: DAG) -> None:
    """Raise for a cycle, or for a trigger rule or a teardown option that is out of place."""
    for task in dag.tasks:
        if fault := _fault(dag, task):
            with errors_at_line(task._line):
                raise InvalidGraph(f"Task {task.task_id!r} {fault}.")
    in_order(dag)


def _fault(dag: DAG, task: BaseOperator) -> str | None:
    """What is wrong with a task, as the end of a sentence, if anything is."""
    rule = task.trigger_rule
    if dag.fail_fast and rule not in _FAIL_FAST_RULES:
        return f"has the trigger rule '{rule}', but a DAG that fails fast allows only all_success"
    if task.on_failure_fail_dagrun and not task.is_teardown:
        return "has on_failure_fail_dagrun, which is for teardowns"
    if rule != TriggerRule.ALL_SUCCESS and not task.is_teardown:
        for before in task.upstream_list:
            if before.is_setup:
                return f"follows the setup {before.task_id!r}, so its rule must be all_success"
    return None
