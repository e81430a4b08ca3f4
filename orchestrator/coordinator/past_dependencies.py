"""Starts the tasks that waited for the previous run, once it lets them."""

from collections.abc import Iterable
from itertools import takewhile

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
    if run.info.dag_id in active_runs.commands:  # the past may be about to be cleared as well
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
        if obstacle is not None:
            _give_reason(active_runs, run, waiting, obstacle)
            continue
        released = _for_this_step(active_runs, run, waiting)
        del waiting[: len(released)]
        if not waiting:
            del run.waiting_on_past[task_id]
        for instance in released:
            run.machine.release_from_past(instance)


def _give_reason(
    active_runs: ActiveRuns, run: ActiveRun, waiting: list[Instance], obstacle: str
) -> None:
    assert run.machine is not None
    # All that came before one that has this reason have it too.
    lacking = list(takewhile(lambda instance: instance.reason != obstacle, reversed(waiting)))
    for instance in _for_this_step(active_runs, run, lacking[::-1]):
        run.machine.keep_waiting_on_past(instance, obstacle)


def _for_this_step(active_runs: ActiveRuns, run: ActiveRun, many: list[Instance]) -> list[Instance]:
    """Return the first of them. If there are more, the next step comes back for those."""
    if active_runs.most and len(many) > active_runs.most:
        active_runs.dags_to_recheck.add(run.info.dag_id)
    return many[: active_runs.most]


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
    return instances.one_of_each_state(db, pk, task_ids)
