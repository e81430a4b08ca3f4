"""Decides whether `depends_on_past` and `wait_for_downstream` let a task start."""

from collections.abc import Iterable

from orchestrator.core.records import RunInfo
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FINAL_STATES, RunState, TaskState

_SATISFYING_STATES = (TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED)


def tasks_to_look_at(graph: Graph, task: TaskSpec) -> list[str]:
    """Return the tasks whose state in the previous run matters to this task."""
    return [task.task_id, *(graph.children[task.task_id] if task.wait_for_downstream else ())]


def obstacle(task: TaskSpec, previous: RunInfo, found: Iterable[Instance]) -> str | None:
    """Say why the task must wait, given the previous run's instances of `tasks_to_look_at`."""
    if task.start_date and previous.order_date < task.start_date:
        return None
    where = f"in the previous run, {previous.run_id}"
    if previous.state is RunState.QUEUED:
        return f"it depends on the past, and the previous run, {previous.run_id}, has not started"
    existed = False
    for instance in found:
        own = instance.task_id == task.task_id
        existed |= own
        if instance.state not in _SATISFYING_STATES:
            option = "depends_on_past" if own else "wait_for_downstream"
            # No index while it goes on, or all that wait would need a new reason at each step.
            whole = instance if instance.state in FINAL_STATES else Instance(instance.task_id)
            return f"it has {option}, and {whole.history} {where}"
    if existed or task.ignore_first_depends_on_past:
        return None
    return f"it has depends_on_past, and did not exist {where}"
