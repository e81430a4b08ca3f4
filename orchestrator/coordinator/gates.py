"""Letting through the tasks that waited for the previous run."""

import sqlalchemy as sa

from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.board import Board
from orchestrator.core import past_runs
from orchestrator.core.instance import Instance
from orchestrator.store import instances, runs


def check_gates(db: sa.Connection, board: Board, run: ActiveRun) -> None:
    if run.machine is None or not run.gated:
        return
    previous = runs.previous(db, run.info, scheduled_only=run.graph.spec.schedule.catchup)
    obstacles: dict[str, str | None] = {}
    gated, run.gated = run.gated, []
    for instance in gated:
        task = run.graph.tasks[instance.task_id]
        if previous and task.task_id not in obstacles:
            found = _instances(db, board, previous.pk, past_runs.tasks_to_look_at(run.graph, task))
            obstacles[task.task_id] = past_runs.obstacle(task, previous.info, found)
        if obstacle := obstacles.get(task.task_id):
            run.machine.keep_gated(instance, obstacle)
            run.gated.append(instance)
        else:
            run.machine.open_gate(instance)


def _instances(db: sa.Connection, board: Board, pk: int, task_ids: list[str]) -> list[Instance]:
    """From memory if the run is active: one that started in this step has no rows yet."""
    if (active := board.runs.get(pk)) and active.machine:
        nodes = (active.machine.nodes[t] for t in task_ids if t in active.machine.nodes)
        return [instance for node in nodes for instance in node.instances.values()]
    return instances.load(db, pk, task_ids)
