"""Searching the task instances that a caller may read, and their tries."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.listing import Cursor, Order, Page, Window
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.runs.searches import Code, InstanceFilter, InstanceRecord, RunFilter
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import TaskState
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import dag_versions
from orchestrator.store.runs import instance_search, overrides, runs


class InstanceEntry(NamedTuple):
    """A task instance with its run's code."""

    record: InstanceRecord
    code: Code
    task: TaskSpec | None  # with what a policy has set for it. None if that code has no such task
    weight: int | None


def entries(
    cluster: Cluster, db: sa.Connection, records: Sequence[InstanceRecord]
) -> list[InstanceEntry]:
    codes = dag_versions.code_of(db, cluster.graphs, (each.dag_version_id for each in records))
    return [_entry(record, codes[record.dag_version_id]) for record in records]


def _entry(record: InstanceRecord, code: Code) -> InstanceEntry:
    graph = code.graph
    if record.task_id not in graph.tasks:
        return InstanceEntry(record, code, None, None)
    decided = overrides.decode(record.overrides)
    task = graph.task_with(record.task_id, decided)
    is_decided = decided is not None and decided.weight is not None
    weight = task.priority_weight if is_decided else graph.weights[record.task_id]
    return InstanceEntry(record, code, task, weight)


def of_runs(
    db: sa.Connection, run_pks: Iterable[int], task_ids: Iterable[str]
) -> Sequence[InstanceRecord]:
    """Read every instance of some tasks in some runs. An empty list means all."""
    wanted = InstanceFilter(RunFilter(pks=tuple(run_pks)), tuple(task_ids))
    return instance_search.search(db, wanted, (), (), Page()).items


def search(
    cluster: Cluster, caller: Principal, wanted: InstanceFilter, order: Order, page: Page | Cursor
) -> Window[InstanceEntry]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        records, *rest = instance_search.search(db, wanted, hidden, order, page)
        return Window._make((entries(cluster, db, records), *rest))


def get(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, task_id: str, map_index: int
) -> InstanceEntry:
    caller.require(Role.VIEWER)
    wanted = InstanceFilter(RunFilter((dag_id,), (run_id,)), (task_id,), (map_index,))
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        if found := instance_search.search(db, wanted, (), (), Page()).items:
            return entries(cluster, db, found)[0]
        known = cluster.graphs.get(db, runs.get(db, dag_id, run_id).dag_version_id).tasks
    if task_id not in known:
        raise NotFound(f"The run has no task {task_id!r}.{did_you_mean(task_id, known)}")
    if map_index == UNMAPPED and known[task_id].mapped_by:
        raise NotFound(f"{task_id!r} is mapped, so it needs a map index.")
    raise NotFound(f"The run has no task {instance_name(task_id, map_index)}.")


def list_tries(cluster: Cluster, caller: Principal, entry: InstanceEntry) -> list[InstanceEntry]:
    """List the tries of an instance that the caller has found, and then the instance as it is.

    One that waits for a retry is not listed itself, as its failed try stands for it.
    """
    caller.require(Role.VIEWER)
    record = entry.record
    with cluster.database.connect() as db:
        ended = instance_search.ended_tries(db, record)
    is_between_tries = record.state in (TaskState.PENDING, TaskState.UP_FOR_RETRY)
    past = [each for each in ended if each.try_number < record.try_number or is_between_tries]
    present = [] if record.state is TaskState.UP_FOR_RETRY and past else [record]
    return [entry._replace(record=each) for each in past + present]
