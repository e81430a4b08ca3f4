"""Finds where a failure stops spreading before it reaches the tasks that decide a run's state."""

from collections.abc import Callable

from orchestrator.core.lint.reachability import Reachability
from orchestrator.core.runs.trigger_rules import RUN, Tally, decide
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import TaskState


def hidden_failures(
    graph: Graph, reach: Reachability, fails_on_purpose: Callable[[TaskSpec], bool]
) -> dict[str, list[str]]:
    """Return, for each task that hides failures, the nearest tasks whose failure it hides."""
    if graph.spec.fail_fast:
        return {}

    def passes_on(parent: str, child: str) -> bool:
        task = graph.tasks[child]
        setups = Tally(failed=graph.tasks[parent].is_setup)
        verdict, beside_a_success = (
            decide(task.trigger_rule, Tally(failed=1, success=n), setups) for n in (0, 1)
        )
        if verdict != beside_a_success and reach.can_run_beside(parent, task.upstream):
            verdict = beside_a_success
        if verdict is RUN:
            return fails_on_purpose(task)
        return verdict.state is TaskState.UPSTREAM_FAILED

    reported = set(graph.leaves)
    for task_id in reversed(graph.order):
        if any(
            child in reported and passes_on(task_id, child) for child in graph.children[task_id]
        ):
            reported.add(task_id)

    unreported: dict[str, str] = {}  # for a task: itself or one above it, whose failure ends there
    hidden: dict[str, list[str]] = {}
    for task_id in graph.order:
        task = graph.tasks[task_id]
        for parent in (parent for parent in task.upstream if parent in unreported):
            if passes_on(parent, task_id):
                unreported.setdefault(task_id, unreported[parent])
            elif not task.is_teardown or task.on_failure_fail_dagrun:
                hidden.setdefault(task_id, []).append(unreported[parent])
        if not (task_id in reported or task.is_empty or task.is_teardown) and reach.can_run(
            task_id
        ):
            unreported[task_id] = task_id
    return {task_id: list(dict.fromkeys(names)) for task_id, names in hidden.items()}
