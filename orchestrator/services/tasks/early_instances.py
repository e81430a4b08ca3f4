"""Giving a queued run its task instances ahead of its start, to store something with one."""

import sqlalchemy as sa

from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.run_commands import rules
from orchestrator.core.states import RunState
from orchestrator.services.context import Cluster
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import instances, runs


def _create(cluster: Cluster, db: sa.Connection, run: runs.Run) -> None:
    runs.lock(db, run.pk)
    run = runs.by_pk(db, run.pk)
    if run.info.state is RunState.QUEUED and not instances.count_states(db, run.pk):
        spec = cluster.graphs.get(db, run.dag_version_id).spec
        if spec.reads and not run.refreshed:
            raise Conflict(
                "The run's tasks are not known until it starts, as its file reads the outside. "
                "Until then, only the run itself can have a note."
            )
        instances.save(db, run.pk, rules.placeholders(spec.tasks), current_time(db))


def id_of(cluster: Cluster, db: sa.Connection, run: runs.Run, task_id: str, map_index: int) -> int:
    """Return the id of an instance that is about to be given something."""
    if (row := find_instance(cluster, db, run, task_id, map_index)) is None:
        _create(cluster, db, run)
        row = find_instance(cluster, db, run, task_id, map_index)
    if row is None:
        raise NotFound(f"The run has no instance of {task_id!r}.")
    instance_id: int = row.id
    return instance_id
