"""The notes that people leave on runs and task instances. A clear keeps them."""

from collections.abc import Sequence

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import check_note
from orchestrator.services.access import audit_trail, dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks import early_instances
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.access import audit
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
    set_notes(cluster, caller, dag_id, run_id, note, [(task_id, map_index)] if task_id else [])


def set_notes(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    note: str | None,
    tasks: Sequence[tuple[str, int]],
) -> None:
    """Give one note to the instances with these task ids and map indexes, or else to the run."""
    caller.require(Role.OPERATOR)
    note = check_note(note)
    with cluster.database.transaction() as db:
        dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        run = find_run(db, caller, dag_id, run_id)
        if not tasks:
            runs.set_note(db, run.pk, note)
        for task in tasks:
            if note or find_instance(cluster, db, run, *task):
                instances.set_note(db, early_instances.id_of(cluster, db, run, *task), note)
        detail = audit_trail.joined(instance_name(*task) for task in tasks) or None
        action = "set note" if note else "remove note"
        audit.record(db, caller.name, action, audit.Subject(dag_id, run.info.run_id), detail)
