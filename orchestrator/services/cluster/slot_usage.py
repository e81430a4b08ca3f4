"""Who has slots and who wants them, cluster-wide, counted as the coordinator counts."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.scheduling.placement import SHARED
from orchestrator.core.scheduling.slot_limits import (
    Demands,
    Limit,
    Sizes,
    cluster_sizes,
    demands_of,
)
from orchestrator.core.states import TaskState
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.cluster import activity, placements, pools, workers
from orchestrator.store.runs import instances, overrides


class Waiters(NamedTuple):
    """The instances of one task in one run that are ready or queued."""

    run_pk: int
    dag_id: str
    dag_version_id: int
    task_id: str
    demands: Demands
    is_queued: bool  # they have been admitted, and wait for a worker to take them
    number: int


@dataclass
class SlotUsage:
    """For each limit, such as a pool or a queue: its size, what is taken, and what waits."""

    sizes: Sizes
    used: Counter[Limit] = field(default_factory=Counter)
    waiting: Counter[Limit] = field(default_factory=Counter)  # ready or queued, not running
    running: Counter[Limit] = field(default_factory=Counter)
    waiters: list[Waiters] = field(default_factory=list)


def measure(db: sa.Connection, graphs: GraphCache, hidden: Collection[str] = ()) -> SlotUsage:
    """Count the tasks of all DAGs but the `hidden` ones."""
    usage = SlotUsage(cluster_sizes((w.capacity for w in workers.list_all(db)), pools.sizes(db)))
    users = [row for row in instances.count_slot_users(db) if row.dag_id not in hidden]
    placed = placements.by_dag(db, placements.by_team(db), {row.dag_id for row in users})
    for run_pk, dag_id, dag_version_id, task_id, state, stored, count in users:
        graph, placement = graphs.get(db, dag_version_id), placed.get(dag_id, SHARED)
        task = graph.task_with(task_id, overrides.decode(stored))
        demands, is_queued = (
            demands_of(graph.spec, task, run_pk, placement),
            state is TaskState.QUEUED,
        )
        if state is not TaskState.RUNNING:
            waiters = Waiters(run_pk, dag_id, dag_version_id, task_id, demands, is_queued, count)
            usage.waiters.append(waiters)
        for demand in demands:
            if state is not TaskState.SCHEDULED:
                usage.used[demand.limit] += demand.amount * count
            (usage.running if state is TaskState.RUNNING else usage.waiting)[demand.limit] += count
    return usage


def pool_slots_by_state(
    db: sa.Connection, graphs: GraphCache, hidden: Collection[str]
) -> defaultdict[tuple[str, str | None], Counter[TaskState]]:
    """By a pool's name and team, the slots of its ready, queued, running and deferred tasks."""
    rows = [row for row in activity.open_tasks(db) if row.dag_id not in hidden]
    placed = placements.by_dag(db, placements.by_team(db), {row.dag_id for row in rows})
    slots: defaultdict[tuple[str, str | None], Counter[TaskState]] = defaultdict(Counter)
    for dag_id, dag_version_id, task_id, state, stored, count in rows:
        task = graphs.get(db, dag_version_id).task_with(task_id, overrides.decode(stored))
        team = placed.get(dag_id, SHARED).pool_team(task.pool)
        slots[task.pool, team][state] += task.pool_slots * count
    return slots
