"""Who has slots and who wants them, cluster-wide, counted as the coordinator counts."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestrator.core.scheduling.admission import Limit, Sizes, cluster_sizes, demands_of
from orchestrator.core.states import TaskState
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.cluster import pools, workers
from orchestrator.store.runs import instances


@dataclass
class SlotUsage:
    """For each limit, such as a pool or a queue: its size, what is taken, and what waits."""

    sizes: Sizes
    used: Counter[Limit] = field(default_factory=Counter)
    waiting: Counter[Limit] = field(default_factory=Counter)  # ready or queued, not running


def measure(db: sa.Connection, graphs: GraphCache, hidden: Collection[str] = ()) -> SlotUsage:
    """Count the tasks of all DAGs but the `hidden` ones."""
    usage = SlotUsage(cluster_sizes((w.capacity for w in workers.list_all(db)), pools.sizes(db)))
    for run_pk, dag_version_id, task_id, state, count in instances.count_slot_users(db):
        graph = graphs.get(db, dag_version_id)
        if graph.spec.dag_id in hidden:
            continue
        for demand in demands_of(graph.spec, graph.tasks[task_id], run_pk):
            if state is not TaskState.SCHEDULED:
                usage.used[demand.limit] += demand.amount * count
            if state is not TaskState.RUNNING:
                usage.waiting[demand.limit] += count
    return usage


def running_by_queue(
    db: sa.Connection, graphs: GraphCache, hidden: Collection[str] = ()
) -> Counter[str]:
    """Count the running task instances of each queue."""
    running: Counter[str] = Counter()
    for _, dag_version_id, task_id, state, count in instances.count_slot_users(db):
        graph = graphs.get(db, dag_version_id)
        if state is TaskState.RUNNING and graph.spec.dag_id not in hidden:
            running[graph.tasks[task_id].queue] += count
    return running
