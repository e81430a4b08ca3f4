"""Reading across the runs of one DAG: where a run stands among them, and how a task has fared."""

from typing import NamedTuple

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.runs import histories, runs

TaskInRun = histories.TaskInRun


class TaskHistory(NamedTuple):
    """A task in a page of its DAG's runs, oldest first. Runs that lack it are left out."""

    entries: list[TaskInRun]
    has_older: bool


def count_runs(cluster: Cluster, caller: Principal, dag_id: str) -> int:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        return histories.count_runs(db, dag_id)


def count_later_runs(cluster: Cluster, caller: Principal, run: runs.Run) -> int:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return histories.count_later_runs(db, run)


def get_task_history(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    task_id: str,
    map_index: int | None,
    *,
    limit: int,
    offset: int,
) -> TaskHistory:
    """Read the history of one map index, or with None that of the whole task."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        found = histories.of_task(db, dag_id, task_id, map_index, limit + 1, offset)
    return TaskHistory([each for each in found[:limit] if each.states][::-1], len(found) > limit)
