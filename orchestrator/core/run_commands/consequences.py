"""Puts into words what follows from a mark, beyond the tasks that it lets go on."""

from collections.abc import Iterator, Mapping, Sequence

from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FAILED_STATES, RunState, TaskState
from orchestrator.core.wording import listed


def of_mark(
    graph: Graph,
    marked: Sequence[Instance],
    judged: Mapping[Instance, Instance],
    released: Sequence[Instance],
    result: RunState | None,
) -> Iterator[str]:
    """`judged` has what becomes of each instance of the run, and `result` what becomes of that."""
    going_on = {instance.task_id for instance in released}
    undecided = (i.task_id for i in marked if i.state is TaskState.SUCCESS and not i.skips)
    for task_id in dict.fromkeys(undecided):
        yield from _of_unmade_choice(graph, task_id, going_on)
    chosen, tasks = set(marked), graph.descendants({instance.task_id for instance in marked})
    below = {i: after for i, after in judged.items() if i.task_id in tasks and i not in chosen}
    if failed := [i.name for i in below if i.state is TaskState.FAILED]:
        yield (
            f"Still failed below it, and not run again: {listed(failed)}. "
            "A mark restarts no task that has failed or was cancelled: clear those to run them."
        )
    for states, lead in (({TaskState.SKIPPED}, "Skipped"), (FAILED_STATES, "Unable to run")):
        ruled_out = (i for i, after in below.items() if after.state in states)
        if names := [i.name for i in ruled_out if i.state is TaskState.PENDING]:
            yield f"{lead} as a result: {listed(names)}."
    if result and not released:
        yield f"Nothing else runs, and the run ends as {result}."


def _of_unmade_choice(graph: Graph, task_id: str, going_on: set[str]) -> Iterator[str]:
    arms = [child for child in graph.children[task_id] if child in going_on]
    kind = graph.tasks[task_id].skips
    if kind == "branch" and len(arms) > 1:
        yield (
            f"{task_id} is a branch, and a mark chooses no path, so all of them run: "
            f"{listed(arms)}. To have it choose, clear it instead."
        )
    elif kind and kind != "branch" and arms:
        yield f"{task_id} does not get to decide, so it skips nothing: {listed(arms)} will run."
