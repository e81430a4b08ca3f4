"""Starts the tasks that waited for the previous run, once it lets them."""

from collections.abc import Iterable

import sqlalchemy as sa

from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.core.runs import past_runs
from orchestrator.core.runs.instance import Instance
from orchestrator.store.runs import backfills, instances, runs


def check_past_dependencies(db: sa.Connection, active_runs: ActiveRuns, run: ActiveRun) -> None:
    """Release each waiting task of the run, or else note why it must go on waiting."""
    if run.machine is None or not run.waiting_on_past:
        return
    previous = runs.previous(db, run.info, scheduled_only=run.graph.spec.schedule.catchup)
    if run.row.paced_by and backfills.ignores_past(db, run.row.paced_by, run.pk):
        previous = None
    for task_id, waiting in list(run.waiting_on_past.items()):
        task, obstacle = run.graph.tasks[task_id], None
        if previous:
            found = _instances(
                db, active_runs, previous.pk, past_runs.tasks_to_look_at(run.graph, task)
            )
            obstacle = past_runs.obstacle(task, previous.info, found)
        if obstacle is None:
            for instance in run.waiting_on_past.pop(task_id):
                run.machine.release_from_past(instance)
            continue
        for instance in reversed(waiting):
            if instance.reason == obstacle:  # as have all that came before it
                break
            run.machine.keep_waiting_on_past(instance, obstacle)


def _instances(
    db: sa.Connection, active_runs: ActiveRuns, pk: int, task_ids: list[str]
) -> Iterable[Instance]:
    """Return a run's instances of these tasks.

    They come from memory if the run is active, since one that started in this step has no rows yet.
    """
    if (active := active_runs.runs.get(pk)) and active.machine:
        nodes = (active.machine.nodes[t] for t in task_ids if t in active.machine.nodes)
        # The last index tends to end last, so the search for an obstacle stops at once.
        return (instance for node in nodes for instance in reversed(node.instances.values()))
    return instances.load(db, pk, task_ids)
