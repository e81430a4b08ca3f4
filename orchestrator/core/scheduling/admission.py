"""Which ready tasks get a slot next, within every limit and fairly between runs."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, Literal, NamedTuple, TypeVar

from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec, Dialect, TaskSpec

T = TypeVar("T", bound=Hashable)

_DEEP_QUEUE = 9


class Limit(NamedTuple):
    kind: Literal["queue", "waiters", "pool", "dag", "task"]
    name: str
    run: int | None = None  # set if each run has an allowance of its own


class Demand(NamedTuple):
    limit: Limit
    amount: int = 1
    size: int | None = None  # None if the cluster sets it, not the DAG


Demands = tuple[Demand, ...]
_Rank = tuple[int, int, int]  # the lowest goes first


class WorkerSlots(NamedTuple):
    queues: tuple[str, ...]
    slots: int
    still_running: int = 0  # on a worker that takes nothing new, and so offers no slots


class Sizes(dict[Limit, float]):
    def __init__(self) -> None:
        # For a queue that shares workers with others: all of those queues, and their slots.
        self.shared: dict[str, tuple[frozenset[str], int]] = {}


def demands_of(dag: DagSpec, task: TaskSpec, run: int) -> Demands:
    per_run = run if dag.dialect.version is Dialect.AIRFLOW_3 else None
    demands = [
        Demand(Limit("pool", task.pool), task.pool_slots),
        Demand(Limit("dag", dag.dag_id, per_run), size=dag.max_active_tasks),
    ]
    for scope, size in ((None, task.max_active_per_dag), (run, task.max_active_per_run)):
        if size is not None:
            demands.append(Demand(Limit("task", f"{dag.dag_id}.{task.task_id}", scope), size=size))
    demands.append(Demand(Limit("queue", task.queue)))
    if task.waits_in_slot:
        demands.append(Demand(Limit("waiters", task.queue)))
    return tuple(demands)


def cluster_sizes(workers: Iterable[WorkerSlots], pools: Mapping[str, int]) -> Sizes:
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
    sizes.update((Limit("pool", name), math.inf if n < 0 else n) for name, n in pools.items())
    for queue, total in (+slots).items():
        # A few messages wait in the broker, so that a freed slot need not wait for us.
        sizes[Limit("queue", queue)] = total + math.ceil(total / 2) + leaving[queue]
        # What waiting tasks wait for may need a slot itself.
        sizes[Limit("waiters", queue)] = max(1, total - 1)
    return sizes


def _sharing_workers(slots: Mapping[frozenset[str], int]) -> dict[str, tuple[frozenset[str], int]]:
    groups: dict[str, tuple[frozenset[str], int]] = {}
    for queues, total in slots.items():
        for others, theirs in {groups[queue] for queue in queues if queue in groups}:
            queues, total = queues | others, total + theirs
        groups.update(dict.fromkeys(queues, (queues, total)))
    return {queue: group for queue, group in groups.items() if len(group[0]) > 1}


def size_of(demand: Demand, sizes: Sizes) -> float:
    return sizes.get(demand.limit, 0) if demand.size is None else demand.size


def unmet(demands: Demands, sizes: Sizes, used: Mapping[Limit, int]) -> Demand | None:
    for demand in demands:
        if used.get(demand.limit, 0) + demand.amount > size_of(demand, sizes):
            return demand
        if demand.limit.kind == "waiters" and (group := sizes.shared.get(demand.limit.name)):
            queues, slots = group
            if sum(used.get(Limit("waiters", queue), 0) for queue in queues) >= max(1, slots - 1):
                return demand
    return None


def why_waiting(demands: Demands, sizes: Sizes, used: Mapping[Limit, int]) -> str:
    """In words. What no amount of waiting will cure comes first."""
    demand = unmet(demands, sizes, {}) or unmet(demands, sizes, used)
    if demand is None:
        return "it is about to be queued"
    name, size = demand.limit.name, size_of(demand, sizes)
    match demand.limit.kind:
        case "queue" if not size:
            return f"no worker serves the queue {name!r}: start one with --queues {name}"
        case "queue":
            return f"every slot of the queue {name!r} is busy"
        case "waiters":
            return f"sensors hold all but one slot of the queue {name!r}: use mode='reschedule'"
        case "pool" if demand.limit not in sizes:
            return f"the pool {name!r} does not exist: make it with `orchestrator pools set`"
        case "pool" if demand.amount > size:
            return f"it needs {demand.amount} slots of the pool {name!r}, which has {size:.0f}"
        case "pool":
            return f"the pool {name!r} is full, with {size:.0f} slots"
        case "dag":
            return f"the DAG is at its max_active_tasks of {size:.0f}"
        case "task":
            option = "max_active_tis_per_dag" + ("" if demand.limit.run is None else "run")
            return f"the task is at its {option} of {size:.0f}"


@dataclass
class _Share(Generic[T]):
    """One run's ready tasks, in a heap for each set of demands: a blocked heap costs one look."""

    lanes: dict[Demands, list[tuple[int, int, int, T]]] = field(default_factory=dict)
    holding: dict[T, Demands] = field(default_factory=dict)
    last_served: int = 0

    def rank(self, lane: Demands) -> _Rank:
        return self.lanes[lane][0][2], len(self.holding), self.last_served


def _common(demands: Demands) -> Demands:
    """Those that every DAG competes for."""
    return tuple(demand for demand in demands if demand.size is None)


class Admission(Generic[T]):
    """Within a run the heaviest task goes first. Between runs it is the one whose next task has
    the highest priority of its own, then the one with the fewest slots, then each in turn.
    """

    def __init__(self) -> None:
        self.sizes = Sizes()
        self._used: Counter[Limit] = Counter()
        self._shares: dict[int, _Share[T]] = {}
        # So that thousands of waiting runs need not each be looked at for one free slot:
        self._wanted: dict[Demands, Counter[int]] = {}  # each run's lanes, by common demands
        self._hopes: dict[int, tuple[_Rank, int]] = {}  # each run's rank, were all its lanes open
        self._changed: set[int] = set()  # runs whose hope is out of date
        self._turns = count(1)

    def offer(self, run: int, item: T, demands: Demands, weight: int, priority: int) -> None:
        share = self._shares.setdefault(run, _Share())
        self._changed.add(run)
        if demands not in share.lanes:
            self._wanted.setdefault(_common(demands), Counter())[run] += 1
        entry = (-weight, next(self._turns), -priority, item)
        heapq.heappush(share.lanes.setdefault(demands, []), entry)

    def occupy(self, run: int, item: T, demands: Demands) -> None:
        share = self._shares.setdefault(run, _Share())
        if item not in share.holding:
            share.holding[item] = demands
            self._changed.add(run)
            for demand in demands:
                self._used[demand.limit] += demand.amount

    def release(self, run: int, item: T) -> None:
        if share := self._shares.get(run):
            self._changed.add(run)
            for demand in share.holding.pop(item, ()):
                self._used[demand.limit] -= demand.amount
                if not self._used[demand.limit]:
                    del self._used[demand.limit]

    def forget(self, run: int) -> None:
        if share := self._shares.get(run):
            for item in list(share.holding):
                self.release(run, item)
            for demands in list(share.lanes):
                self._close_lane(run, demands)
            del self._shares[run]
            self._changed.add(run)

    def has_backlog(self) -> bool:
        """Whether a queue is full, with enough messages waiting to keep its slots busy a while."""
        return any(
            limit.kind == "queue" and used >= max(_DEEP_QUEUE, self.sizes.get(limit, 0))
            for limit, used in self._used.items()
        )

    def admit(self) -> Iterator[tuple[int, T]]:
        """Each task that fits now. It holds its demands until it is released."""
        self._renew_hopes()
        fitting = [demands for demands in self._wanted if self._has_room(demands)]
        hopeful = {run for demands in fitting for run in self._wanted[demands]}
        line = [self._hopes[run] for run in hopeful]
        heapq.heapify(line)
        while line and fitting:
            rank, run = heapq.heappop(line)
            share = self._shares[run]
            if rank == self._rank(run) and (demands := self._best_lane(share)):
                item = heapq.heappop(share.lanes[demands])[-1]
                if not share.lanes[demands]:
                    self._close_lane(run, demands)
                share.last_served = next(self._turns)
                self.occupy(run, item, demands)
                yield run, item
                while fitting and not self._has_room(fitting[-1]):
                    fitting.pop()
            if next_rank := self._rank(run):
                heapq.heappush(line, (next_rank, run))

    def _renew_hopes(self) -> None:
        for run in self._changed:
            if (share := self._shares.get(run)) and share.lanes:
                self._hopes[run] = min(map(share.rank, share.lanes)), run
            else:
                self._hopes.pop(run, None)
        self._changed.clear()

    def _has_room(self, common: Demands) -> bool:
        return common in self._wanted and not unmet(common, self.sizes, self._used)

    def _close_lane(self, run: int, demands: Demands) -> None:
        del self._shares[run].lanes[demands]
        lanes = self._wanted[common := _common(demands)]
        lanes[run] -= 1
        if not lanes[run]:
            del lanes[run]
        if not lanes:
            del self._wanted[common]

    def _best_lane(self, share: _Share[T]) -> Demands | None:
        open_lanes = (d for d in share.lanes if not unmet(d, self.sizes, self._used))
        return min(open_lanes, key=lambda demands: share.lanes[demands][0][:2], default=None)

    def _rank(self, run: int) -> _Rank | None:
        share = self._shares[run]
        return share.rank(demands) if (demands := self._best_lane(share)) else None
