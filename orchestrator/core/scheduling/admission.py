"""Decides which ready tasks get a slot next, within every limit and fairly between runs."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, Literal, NamedTuple, TypeVar

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.placement import SHARED, Placement
from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec, Dialect, TaskSpec
from orchestrator.core.validation import check_name
from orchestrator.core.wording import number_of

T = TypeVar("T", bound=Hashable)

_DEEP_QUEUE = 9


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
_Rank = tuple[int, int, int]  # the lowest goes first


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


@dataclass
class _RunQueue(Generic[T]):
    """One run's ready tasks, in a heap for each set of demands: a blocked heap costs one check."""

    heaps: dict[Demands, list[tuple[int, int, int, T]]] = field(default_factory=dict)
    holding: dict[T, Demands] = field(default_factory=dict)
    last_served: int = 0

    def rank(self, heap: Demands) -> _Rank:
        return self.heaps[heap][0][2], len(self.holding), self.last_served


def _common(demands: Demands) -> Demands:
    """Return the demands that every DAG competes for."""
    return tuple(demand for demand in demands if demand.size is None)


class Admission(Generic[T]):
    """Holds the tasks that are ready, and hands them out as slots become free.

    Within a run the heaviest task goes first. Between runs it is the one whose next task has the
    highest priority of its own, then the one with the fewest slots, then each in turn.
    """

    def __init__(self) -> None:
        self.sizes = Sizes()
        self._used: Counter[Limit] = Counter()
        self._queues: dict[int, _RunQueue[T]] = {}
        # So that thousands of waiting runs need not each be looked at for one free slot:
        self._wanted: dict[Demands, Counter[int]] = {}  # each run's heaps, by common demands
        self._best_ranks: dict[
            int, tuple[_Rank, int]
        ] = {}  # each run's rank, if all its tasks fitted
        self._changed: set[int] = set()  # runs whose best rank is out of date
        self._turns = count(1)

    def offer(self, run: int, item: T, demands: Demands, weight: int, priority: int) -> None:
        """Add a ready task. `weight` orders it within its run, and `priority` between runs."""
        queue = self._queues.setdefault(run, _RunQueue())
        self._changed.add(run)
        if demands not in queue.heaps:
            self._wanted.setdefault(_common(demands), Counter())[run] += 1
        entry = (-weight, next(self._turns), -priority, item)
        heapq.heappush(queue.heaps.setdefault(demands, []), entry)

    def occupy(self, run: int, item: T, demands: Demands) -> None:
        """Count a task against its limits. Safe to repeat."""
        queue = self._queues.setdefault(run, _RunQueue())
        if item not in queue.holding:
            queue.holding[item] = demands
            self._changed.add(run)
            for demand in demands:
                self._used[demand.limit] += demand.amount

    def release(self, run: int, item: T) -> None:
        """Stop counting a task against its limits. Safe to repeat."""
        if queue := self._queues.get(run):
            self._changed.add(run)
            for demand in queue.holding.pop(item, ()):
                self._used[demand.limit] -= demand.amount
                if not self._used[demand.limit]:
                    del self._used[demand.limit]

    def forget(self, run: int) -> None:
        """Drop a run's ready tasks, and release those that hold slots."""
        if queue := self._queues.get(run):
            for item in list(queue.holding):
                self.release(run, item)
            for demands in list(queue.heaps):
                self._remove_heap(run, demands)
            del self._queues[run]
            self._changed.add(run)

    def backlog(self) -> int:
        """How many messages wait for a slot in the shortest of the queues that are full, or 0."""
        full = (
            used
            for limit, used in self._used.items()
            if limit.kind == "queue" and used >= max(_DEEP_QUEUE, self.sizes.get(limit, 0))
        )
        return min(full, default=0) // 3  # a queue holds its slots and half as many again

    def admit(self) -> Iterator[tuple[int, T]]:
        """Yield each task that fits now. It holds its demands until it is released."""
        self._update_best_ranks()
        fitting = [demands for demands in self._wanted if self._has_room(demands)]
        candidates = {run for demands in fitting for run in self._wanted[demands]}
        ranked = [self._best_ranks[run] for run in candidates]
        heapq.heapify(ranked)
        while ranked and fitting:
            rank, run = heapq.heappop(ranked)
            queue = self._queues[run]
            if rank == self._rank(run) and (demands := self._best_heap(queue)):
                item = heapq.heappop(queue.heaps[demands])[-1]
                if not queue.heaps[demands]:
                    self._remove_heap(run, demands)
                queue.last_served = next(self._turns)
                self.occupy(run, item, demands)
                yield run, item
                while fitting and not self._has_room(fitting[-1]):
                    fitting.pop()
            if next_rank := self._rank(run):
                heapq.heappush(ranked, (next_rank, run))

    def _update_best_ranks(self) -> None:
        for run in self._changed:
            if (queue := self._queues.get(run)) and queue.heaps:
                self._best_ranks[run] = min(map(queue.rank, queue.heaps)), run
            else:
                self._best_ranks.pop(run, None)
        self._changed.clear()

    def _has_room(self, common: Demands) -> bool:
        return common in self._wanted and not unmet(common, self.sizes, self._used)

    def _remove_heap(self, run: int, demands: Demands) -> None:
        del self._queues[run].heaps[demands]
        heaps = self._wanted[common := _common(demands)]
        heaps[run] -= 1
        if not heaps[run]:
            del heaps[run]
        if not heaps:
            del self._wanted[common]

    def _best_heap(self, queue: _RunQueue[T]) -> Demands | None:
        fitting = (d for d in queue.heaps if not unmet(d, self.sizes, self._used))
        return min(fitting, key=lambda demands: queue.heaps[demands][0][:2], default=None)

    def _rank(self, run: int) -> _Rank | None:
        queue = self._queues[run]
        return queue.rank(demands) if (demands := self._best_heap(queue)) else None
