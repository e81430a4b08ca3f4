"""What must hold of a finished graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING

from orchestrator.authoring.exceptions import AirflowDagCycleException, InvalidGraph
from orchestrator.core.spec.dag import TriggerRule

if TYPE_CHECKING:
    from orchestrator.authoring.dag import DAG
    from orchestrator.authoring.operator import BaseOperator
    from orchestrator.authoring.task_graph import TaskGraph

_LONGEST_CYCLE_SHOWN = 30
_FAIL_FAST_RULES = (TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_SETUP_SUCCESS)


@contextmanager
def blaming(line: int | None) -> Iterator[None]:
    """A fault found after the file has run is marked with the line that caused it."""
    try:
        yield
    except Exception as error:
        vars(error).setdefault("dag_file_line", line)
        raise


def in_order(graph: TaskGraph) -> list[str]:
    upstream = {task.task_id: sorted(task.upstream_task_ids) for task in graph.tasks}
    try:
        return list(TopologicalSorter(upstream).static_order())
    except CycleError as error:
        cycle: list[str] = error.args[1]
    closed_at = max(graph._edge_lines.get(edge, 0) for edge in pairwise(cycle))
    if len(cycle) > _LONGEST_CYCLE_SHOWN:
        cycle[_LONGEST_CYCLE_SHOWN - 3 : -3] = ["…"]
    with blaming(closed_at or None):
        raise AirflowDagCycleException(f"DAG {graph.dag_id!r} has a cycle: {' -> '.join(cycle)}.")


def check_cycle(dag: TaskGraph) -> None:
    in_order(dag)


def validate(dag: DAG) -> None:
    for task in dag.tasks:
        if fault := _fault(dag, task):
            with blaming(task._line):
                raise InvalidGraph(f"Task {task.task_id!r} {fault}.")
    in_order(dag)


def _fault(dag: DAG, task: BaseOperator) -> str | None:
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
