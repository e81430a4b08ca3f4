"""Which results of a local run stand when it is resumed, on code that may have been edited."""

from collections.abc import Container, Iterable
from dataclasses import replace

from orchestrator.core.records import UNMAPPED, RunInfo
from orchestrator.core.run_commands import rules
from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FINAL_STATES, TaskState


def resumed(
    graph: Graph, run: RunInfo, earlier: Iterable[Instance], remapped: Container[str]
) -> list[Instance]:
    """Return the instances to go on with: each has succeeded, or is undecided.

    A success does not stand below a task that runs again, nor that of a setup which such a task
    needs, nor that of a task which is `remapped`: mapped over something else than before.
    """
    instances = [
        instance
        for instance in earlier
        if instance.task_id in graph.tasks and instance.task_id not in remapped
        if instance.state is not TaskState.REMOVED
    ]
    instances += rules.placeholders(rules.missing(graph, instances))
    _undo(graph, (instance for instance in instances if instance.state is not TaskState.SUCCESS))
    # What a branch that stands has ruled out does not run again, and so undoes nothing below it.
    judged = {instance: replace(instance) for instance in instances}
    RunMachine(graph, run.logical_date, run.run_type, judged.values())
    again = [instance for instance, copy in judged.items() if copy.state not in FINAL_STATES]
    selection = Selection(
        name=tuple(each.task_id for each in again if each.map_index == UNMAPPED),
        indexed=tuple((each.task_id, each.map_index) for each in again if each.map_index >= 0),
        downstream=True,
    )
    _undo(graph, rules.to_clear(graph, instances, selection))
    return instances


def _undo(graph: Graph, instances: Iterable[Instance]) -> None:
    for instance in instances:
        instance.tries = 0
        rules.reset(instance, graph)
