"""The notes that people leave on runs and task instances. A clear keeps them."""

import sqlalchemy as sa

from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.run_commands import rules
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunState
from orchestrator.core.validation import check_note
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.access import audit
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import instances, runs


def set_note(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    note: str | None,
    task_id: str | None = None,
    map_index: int = UNMAPPED,
) -> None:
    """Set the note of a run, or of one of its task instances. None or "" removes it."""
    caller.require(Role.OPERATOR)
    note = check_note(note)
    with cluster.database.transaction() as db:
        dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        run = find_run(db, caller, dag_id, run_id)
        if task_id is None:
            runs.set_note(db, run.pk, note)
        elif row := find_instance(cluster, db, run, task_id, map_index):
            instances.set_note(db, row.id, note)
        elif note:
            instances.set_note(db, _early_instance(cluster, db, run.pk, task_id, map_index), note)
        detail = None if task_id is None else instance_name(task_id, map_index)
        action = "set note" if note else "remove note"
        audit.record(db, caller.name, action, f"{dag_id}/{run.info.run_id}", detail)


def _early_instance(
    cluster: Cluster, db: sa.Connection, run_pk: int, task_id: str, map_index: int
) -> int:
    """Give a queued run its instances ahead of its start, and return the id of this one."""
    runs.lock(db, run_pk)
    run = runs.by_pk(db, run_pk)
    if run.info.state is RunState.QUEUED and not instances.count_states(db, run_pk):
        spec = cluster.graphs.get(db, run.dag_version_id).spec
        if spec.reads and not run.refreshed:
            raise Conflict(
                "The run's tasks are not known until it starts, as its file reads the outside. "
                "Put the note on the run."
            )
        instances.save(db, run_pk, rules.placeholders(spec.tasks), current_time(db))
    if (row := find_instance(cluster, db, run, task_id, map_index)) is None:
        raise NotFound(f"The run has no instance of {task_id!r}.")
    instance_id: int = row.id
    return instance_id
