"""Letting through the tasks that waited for the previous run."""

import sqlalchemy as sa

from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.core import past_runs
from orchestrator.store import instances, runs


def check_gates(db: sa.Connection, run: ActiveRun) -> None:
    if run.machine is None or not run.gated:
        return
    previous = runs.previous(db, run.info, scheduled_only=run.graph.spec.schedule.catchup)
    obstacles: dict[str, str | None] = {}
    gated, run.gated = run.gated, []
    for instance in gated:
        task = run.graph.tasks[instance.task_id]
        if previous and task.task_id not in obstacles:
            rows = instances.of_run(db, previous.pk, past_runs.tasks_to_look_at(run.graph, task))
            found = map(instances.to_instance, rows)
            obstacles[task.task_id] = past_runs.obstacle(task, previous.info, found)
        if obstacle := obstacles.get(task.task_id):
            run.machine.keep_gated(instance, obstacle)
            run.gated.append(instance)
        else:
            run.machine.open_gate(instance)
