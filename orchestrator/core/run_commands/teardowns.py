"""Decides which teardowns a run still owes when it is stopped."""

from collections import defaultdict

from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FINAL_STATES, TaskState


def owed(graph: Graph, instances: list[Instance]) -> list[Instance]:
    """Return the teardowns that are under way, or have a setup that has succeeded or begun.

    One with no setup is owed once anything in the run has begun.
    """
    by_task: defaultdict[str, list[Instance]] = defaultdict(list)
    for instance in instances:
        by_task[instance.task_id].append(instance)

    def is_owed(teardown: Instance) -> bool:
        if teardown.state is not TaskState.PENDING:
            return teardown.state not in FINAL_STATES
        if not (setups := graph.setups_of(teardown.task_id)):
            return any(i.tries or i.state is TaskState.SUCCESS for i in instances)
        return any(
            _has_begun(setup, teardown) and _is_paired(graph, setup, teardown)
            for task_id in setups
            for setup in by_task[task_id]
        )

    tasks = (task.task_id for task in graph.spec.tasks if task.is_teardown)
    return [teardown for task_id in tasks for teardown in by_task[task_id] if is_owed(teardown)]


def with_their_setups(graph: Graph, instances: list[Instance]) -> set[Instance]:
    """Return the owed teardowns, and the setups that must stay successful for them to run."""
    teardowns = owed(graph, instances)
    setups = {setup for teardown in teardowns for setup in graph.setups_of(teardown.task_id)}
    done = (i for i in instances if i.task_id in setups and i.state is TaskState.SUCCESS)
    return {*teardowns, *done}


def _has_begun(setup: Instance, teardown: Instance) -> bool:
    if setup.state in FINAL_STATES:
        return setup.state is TaskState.SUCCESS
    in_progress = setup.held or setup.reschedules > 0 or setup.state is TaskState.UP_FOR_RETRY
    # After a clear it waits again, while what its earlier try made may still be there.
    return in_progress or setup.tries > teardown.tries


def _is_paired(graph: Graph, setup: Instance, teardown: Instance) -> bool:
    """Whether the teardown undoes this setup: in a mapped group, only that of its own index."""
    is_sibling = graph.tasks[setup.task_id].mapped_by == graph.tasks[teardown.task_id].mapped_by
    return not is_sibling or teardown.map_index in (UNMAPPED, setup.map_index)
