"""Reading task instances: their tries, their rendered fields and their XComs."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.protocol import xcom_codec
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.store.runs import attempts, instances, overrides, runs, xcoms


class InstanceDetails(NamedTuple):
    """All that is stored about one task instance. Secrets in its XComs are masked."""

    row: instances.Row | None  # None while the run has not started
    attempts: list[attempts.PastAttempt]
    rendered: dict[str, str]
    xcom: dict[str, Any]


class GroupDetails(NamedTuple):
    """The instances that the name of a task or of a group stands for in one run."""

    counts: Counter[str]  # by state
    worst: instances.Row | None  # the one that most needs attention
    single: InstanceDetails  # its row is None unless the name and index are those of one instance


NO_INSTANCE = InstanceDetails(None, [], {}, {})


def find_instance(
    cluster: Cluster, db: sa.Connection, run: runs.Run, task_id: str, map_index: int
) -> instances.Row | None:
    """Find a task instance, or say what is wrong with its name. None until the run has started."""
    if row := instances.find(db, run.pk, task_id, map_index):
        return row
    known = cluster.graphs.get(db, run.dag_version_id).tasks
    by_index = {row.map_index: row for row in instances.of_run(db, run.pk, [task_id])}
    if task_id not in known and not by_index:
        raise NotFound(f"The run has no task {task_id!r}.{did_you_mean(task_id, known)}")
    if not by_index or map_index in by_index:  # the run may have started since the first look
        return by_index.get(map_index)
    if map_index == UNMAPPED:
        raise BadInput(f"{task_id!r} is mapped. Name an index, from 0 to {max(by_index)}.")
    raise NotFound(f"The run has no task {instance_name(task_id, map_index)}.")


def get_instance(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, task_id: str, map_index: int
) -> InstanceDetails:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        row = find_instance(cluster, db, find_run(db, caller, dag_id, run_id), task_id, map_index)
        return _details(db, row, with_xcom=True)


def get_group(
    cluster: Cluster,
    caller: Principal,
    run: runs.Run,
    name: str,
    map_index: int,
    *,
    with_xcom: bool,
) -> GroupDetails:
    """Sum up the instances of a task or a group: all, or those with one map index."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        members = _members(cluster, db, run, name)
        single = instances.find(db, run.pk, name, map_index) if members == [name] else None
        return GroupDetails(
            instances.count_of_tasks(db, run.pk, members, map_index),
            next(iter(instances.page_of_tasks(db, run.pk, members, map_index, limit=1)), None),
            _details(db, single, with_xcom=with_xcom),
        )


def list_group(
    cluster: Cluster,
    caller: Principal,
    run: runs.Run,
    name: str,
    map_index: int,
    state: str | None,
    *,
    limit: int,
    offset: int,
) -> Sequence[instances.Row]:
    """List a page of the instances that `get_group` counts, the most urgent first."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        wanted = run.pk, _members(cluster, db, run, name), map_index, state
        return instances.page_of_tasks(db, *wanted, limit=limit, offset=offset)


def _members(cluster: Cluster, db: sa.Connection, run: runs.Run, name: str) -> list[str]:
    graph = cluster.graphs.get(db, run.dag_version_id)
    # A run may have instances of a task that its code lacks.
    is_retired = name not in graph.tasks and instances.count_of_tasks(db, run.pk, [name], UNMAPPED)
    return [name] if is_retired else list(graph.members(name))


def spec_of(graph: Graph, task_id: str, row: instances.Row | None) -> TaskSpec | None:
    """A task's spec, with the queue and the pool that a policy has given this instance."""
    decided = overrides.decode(row.overrides) if row else None
    return graph.task_with(task_id, decided) if task_id in graph.tasks else None


def _details(db: sa.Connection, row: instances.Row | None, *, with_xcom: bool) -> InstanceDetails:
    if row is None:
        return NO_INSTANCE
    history = attempts.history(db, row)
    pushed = xcoms.of_instance(db, row.id) if with_xcom else {}
    plain = {key: xcom_codec.to_plain(value) for key, value in pushed.items()}
    return InstanceDetails(row, history, json.loads(row.rendered or "{}"), plain)
