"""The limits that a task counts against, their sizes, and why one keeps a task waiting."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.placement import SHARED, Placement
from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec, Dialect, TaskSpec
from orchestrator.core.validation import check_name
from orchestrator.core.wording import number_of


class Limit(NamedTuple):
    """Something of which tasks can hold only so much at once, such as a pool or a queue."""

    kind: Literal["queue", "waiters", "pool", "dag", "task"]
    name: str
    run: int | None = None  # set if each run has an allowance of its own
    team: str | None = None  # set for a team's own pool


class Demand(NamedTuple):
    """How much of one limit a task takes while it is queued or running."""

    limit: Limit
    amount: int = 1
    size: int | None = None  # None if the cluster sets it, not the DAG


Demands = tuple[Demand, ...]


class WorkerSlots(NamedTuple):
    """The slots that one worker offers to its queues."""

    queues: tuple[str, ...]
    slots: int
    still_running: int = 0  # on a worker that takes nothing new, and so offers no slots


class Sizes(dict[Limit, float]):
    """The size of each limit that the cluster sets, rather than a DAG."""

    def __init__(self) -> None:
        # For a queue that shares workers with others: all of those queues, and their slots.
        self.shared: dict[str, tuple[frozenset[str], int]] = {}
        self.slots: dict[Limit, int] = {}  # how many of each queue's tasks can run at once


def demands_of(dag: DagSpec, task: TaskSpec, run: int, placement: Placement = SHARED) -> Demands:
    """Return the limits that a task counts against."""
    per_run = run if dag.dialect.version is Dialect.AIRFLOW_3 else None
    demands = [
        Demand(Limit("pool", task.pool, team=placement.pool_team(task.pool)), task.pool_slots),
        Demand(Limit("dag", dag.dag_id, per_run), size=dag.max_active_tasks),
    ]
    for scope, size in ((None, task.max_active_per_dag), (run, task.max_active_per_run)):
        if size is not None:
            demands.append(Demand(Limit("task", f"{dag.dag_id}.{task.task_id}", scope), size=size))
    queue = placement.queue(task.queue)
    demands.append(Demand(Limit("queue", queue)))
    if task.waits_in_slot:
        demands.append(Demand(Limit("waiters", queue)))
    return tuple(demands)


def cluster_sizes(
    workers: Iterable[WorkerSlots], pools: Mapping[tuple[str, str | None], int]
) -> Sizes:
    """Compute the sizes of the queues, and of the pools, which are given by name and team."""
    slots: Counter[str] = Counter()
    leaving: Counter[str] = Counter()
    by_queues: Counter[frozenset[str]] = Counter()
    for worker in workers:
        slots.update(dict.fromkeys(worker.queues, worker.slots))
        leaving.update(dict.fromkeys(worker.queues, worker.still_running))
        by_queues[frozenset(worker.queues)] += worker.slots
    sizes = Sizes()
    sizes.shared = _sharing_workers(+by_queues)
    sizes[Limit("pool", DEFAULT_POOL)] = math.inf
    for (name, team), size in pools.items():
        sizes[Limit("pool", name, team=team)] = math.inf if size < 0 else size
    for queue, total in (+slots).items():
        # A few messages wait in the broker, so that a freed slot need not wait for us.
        sizes[Limit("queue", queue)] = total + math.ceil(total / 2) + leaving[queue]
        sizes.slots[Limit("queue", queue)] = total + leaving[queue]
        # What waiting tasks wait for may need a slot itself.
        sizes[Limit("waiters", queue)] = max(1, total - 1)
    return sizes


def _sharing_workers(slots: Mapping[frozenset[str], int]) -> dict[str, tuple[frozenset[str], int]]:
    """Group the queues that have workers in common, with the slots of each group."""
    groups: dict[str, tuple[frozenset[str], int]] = {}
    for queues, total in slots.items():
        for others, theirs in {groups[queue] for queue in queues if queue in groups}:
            queues, total = queues | others, total + theirs
        groups.update(dict.fromkeys(queues, (queues, total)))
    return {queue: group for queue, group in groups.items() if len(group[0]) > 1}


def size_of(demand: Demand, sizes: Sizes) -> float:
    return sizes.get(demand.limit, 0) if demand.size is None else demand.size


def unmet(demands: Demands, sizes: Sizes, used: Mapping[Limit, int]) -> Demand | None:
    """Return the first demand for which there is no room, if there is one."""
    for demand in demands:
        if used.get(demand.limit, 0) + demand.amount > size_of(demand, sizes):
            return demand
        if demand.limit.kind == "waiters" and (group := sizes.shared.get(demand.limit.name)):
            queues, slots = group
            if sum(used.get(Limit("waiters", queue), 0) for queue in queues) >= max(1, slots - 1):
                return demand
    return None


def why_waiting(demands: Demands, sizes: Sizes, used: Mapping[Limit, int]) -> str:
    """Say why a task gets no slot. What no amount of waiting will cure comes first."""
    demand = unmet(demands, sizes, {}) or unmet(demands, sizes, used)
    if demand is None:
        return "it is about to be queued"
    name, size = demand.limit.name, size_of(demand, sizes)
    match demand.limit.kind:
        case "queue" if not size:
            return why_unserved(name)
        case "queue":
            return f"every slot of the queue {name!r} is busy"
        case "waiters":
            return f"sensors hold all but one slot of the queue {name!r}: use mode='reschedule'"
        case "pool" if demand.limit not in sizes:
            return f"the pool {name!r} does not exist: make it with `orchestrator pools set`"
        case "pool" if demand.amount > size:
            return f"it needs {demand.amount} slots of the pool {name!r}, which has {size:.0f}"
        case "pool":
            return f"the pool {name!r} is full, with {number_of(int(size), 'slot')}"
        case "dag":
            return f"the DAG is at its max_active_tasks of {size:.0f}"
        case "task":
            option = "max_active_tis_per_dag" + ("" if demand.limit.run is None else "run")
            return f"the task is at its {option} of {size:.0f}"


def why_unserved(name: str) -> str:
    """Say how to get a worker for a queue, which is named as the broker knows it."""
    team, _, queue = name.partition("/") if "/" in name else ("", "", name)
    try:
        check_name("queue", queue)
    except BadInput as error:
        return f"no worker can serve its queue. {error}"
    if not team:
        return f"no worker serves the queue {queue!r}: start one with --queues {queue}"
    return (
        f"the team {team!r} has workers of its own, and none serves the queue {queue!r}: "
        f"start one with the team's worker token and --queues {queue}"
    )
