"""Decides which ready tasks get a slot next, within every limit and fairly."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from orchestrator.core.scheduling.share_tree import Node, Rank, next_turn
from orchestrator.core.scheduling.slot_limits import Demands, Limit, Sizes, unmet
from orchestrator.core.spec.dag import DEFAULT_POOL

T = TypeVar("T", bound=Hashable)

_DEEP_QUEUE = 9


class Share(NamedTuple):
    """Whose share of the slots a run draws on, from the widest to the narrowest."""

    team: str
    dag_id: str
    is_backfill: bool = False


class _Run(Generic[T]):
    """One run's tasks that are ready, and those that have a slot."""

    def __init__(self, pk: int, share: Share) -> None:
        self.pk, self.share = pk, share
        self.parties = (share[:1], share[:2], share[:3])
        self.ready: dict[Demands, _Ready[T]] = {}
        self.holding: dict[T, tuple[Demands, _Line, Node]] = {}
        self.turn = next_turn()


class _Line(Node):
    """The root of all that wait for the same pool and queue, so that a full one costs one check."""

    def __init__(self, common: Demands) -> None:
        super().__init__(None, common, "child")
        self.common = common
        limits = {demand.limit.kind: demand.limit for demand in common}
        self.pool, self.queue = limits["pool"], limits["queue"]
        self.but_queue = tuple(demand for demand in common if demand.limit != self.queue)
        self.counted = (self.queue,) if self.pool.name == DEFAULT_POOL else (self.queue, self.pool)

    def node_of(self, share: Share) -> Node:
        of_dag = self.child(share.team, "slots").child(share.dag_id, "priority")
        return of_dag.child(share.is_backfill, "priority")


class _Limited(Node):
    """Tasks that count against some limits of their DAG's own, and are blocked by them together."""

    def __init__(self, parent: Node, key: Hashable, limits: Demands) -> None:
        super().__init__(parent, key, "child")
        self.limits = limits
        self.blocked_by: Limit | None = None


class _Ready(_Limited, Generic[T]):
    """One run's ready tasks that have the same demands, the heaviest first."""

    def __init__(self, run: _Run[T], demands: Demands, line: _Line) -> None:
        _, of_dag, of_run = _by_scope(demands)
        self.run, self.demands, self.line = run, demands, line
        self.share = line.node_of(run.share)
        group = self.share.children.get(of_dag) or _Limited(self.share, of_dag, of_dag)
        super().__init__(group, (run.pk, demands), of_run)
        self.tasks: list[tuple[int, int, int, T]] = []  # -weight, order, -priority and the task

    def rank(self) -> Rank | None:
        return (self.tasks[0][2], len(self.run.holding), self.run.turn) if self.tasks else None

    def is_needed(self) -> bool:
        return bool(self.tasks)


@lru_cache(maxsize=4096)
def _by_scope(demands: Demands) -> tuple[Demands, Demands, Demands]:
    """Split demands by who competes for them: every DAG, the runs of one, or one run."""
    common = tuple(demand for demand in demands if demand.size is None)
    own = [demand for demand in demands if demand.size is not None]
    of_dag = tuple(demand for demand in own if demand.limit.run is None)
    return common, of_dag, tuple(demand for demand in own if demand.limit.run is not None)


class Admission(Generic[T]):
    """Holds the tasks that are ready, and hands them out as slots become free.

    A slot goes to the team that holds the fewest. In that team it goes by the priority of each
    run's next task, then to the DAG that holds the fewest, its backfills or its other runs,
    whichever hold fewer, and the run that holds the fewest. Equals take turns. Within a run the
    heaviest task goes first.
    """

    def __init__(self) -> None:
        self.sizes = Sizes()
        self._used: Counter[Limit] = Counter()
        self._runs: dict[int, _Run[T]] = {}
        self._lines: dict[Demands, _Line] = {}
        self._blocked: dict[Limit, dict[_Limited, None]] = {}
        # By queue or pool, how many tasks each team, DAG and share has in it.
        self._held: defaultdict[Limit, Counter[Hashable]] = defaultdict(Counter)
        # By queue, the tasks that joined its end, in that order, with their priorities.
        self._joined: defaultdict[Limit, dict[tuple[_Run[T], T], int]] = defaultdict(dict)

    def enrol(self, run: int, share: Share) -> None:
        """Begin to keep a run's tasks, until it is forgotten."""
        self._runs[run] = _Run(run, share)

    def offer(self, run: int, item: T, demands: Demands, weight: int, priority: int) -> None:
        """Add a ready task. `weight` orders it within its run, and `priority` between runs."""
        of_run = self._runs[run]
        if (ready := of_run.ready.get(demands)) is None:
            ready = of_run.ready[demands] = _Ready(of_run, demands, self._line_of(demands))
        heapq.heappush(ready.tasks, entry := (-weight, next_turn(), -priority, item))
        if ready.tasks[0] is entry:
            ready.update()

    def occupy(self, run: int, item: T, demands: Demands, priority: int = 1) -> None:
        """Count a task against its limits. Safe to repeat."""
        of_run = self._runs[run]
        if demands and item not in of_run.holding:
            line = self._line_of(demands)
            of_run.holding[item] = (demands, line, line.node_of(of_run.share))
            self._joined[line.queue][of_run, item] = priority
            self._count(of_run, *of_run.holding[item], 1)

    def release(self, run: int, item: T) -> None:
        """Stop counting a task against its limits. Safe to repeat."""
        of_run = self._runs[run]
        if (held := of_run.holding.pop(item, None)) is None:
            return
        demands, line, _ = held
        self._joined[line.queue].pop((of_run, item), None)
        self._count(of_run, *held, -1)
        for demand in demands if self._blocked else ():
            for node in self._blocked.pop(demand.limit, ()):
                node.is_blocked, node.blocked_by = False, None
                node.update()

    def forget(self, run: int) -> None:
        """Drop a run's ready tasks, and release those that hold slots."""
        if of_run := self._runs.get(run):
            for ready in list(of_run.ready.values()):
                self._remove(ready)
            for item in list(of_run.holding):
                self.release(run, item)
            del self._runs[run]

    def backlog(self) -> int:
        """How many messages wait for a slot in the shortest of the queues that are full, or 0."""
        full = (
            self._used[queue]
            for queue in self._joined
            if self._used[queue] >= max(_DEEP_QUEUE, self.sizes.get(queue, 0))
        )
        return min(full, default=0) // 3  # a queue holds its slots and half as many again

    def admit(self) -> Iterator[tuple[int, T, bool]]:
        """Yield each task that is to be queued now, with its run and whether it overtakes.

        It holds its demands until it is released. One that overtakes goes ahead of the messages
        that wait in its queue, even if that is full.
        """
        self._lines = {common: line for common, line in self._lines.items() if line.children}
        waiting = fitting = [line for line in self._lines.values() if line.first()]
        while fitting := [line for line in fitting if line.first() and self._fits(line.common)]:
            if firsts := [self._heaviest(r.run) for r in map(self._first_of, fitting) if r]:
                ready = self._choose(firsts)
                yield self._start(ready, self._may_overtake(ready))
        for line in waiting:
            while line.first() and self._fits(line.but_queue) and (first := self._first_of(line)):
                if not self._may_overtake(ready := self._heaviest(first.run, line)):
                    break
                yield self._start(ready, True)

    def _line_of(self, demands: Demands) -> _Line:
        common = _by_scope(demands)[0]
        return self._lines.get(common) or self._lines.setdefault(common, _Line(common))

    def _fits(self, demands: Demands) -> bool:
        return not unmet(demands, self.sizes, self._used)

    def _count(self, run: _Run[T], demands: Demands, line: _Line, share: Node, sign: int) -> None:
        for demand in demands:
            _add(self._used, demand.limit, sign * demand.amount)
        for limit in line.counted:
            held = self._held[limit]
            for party in run.parties:
                _add(held, party, sign)
        share.count(sign)
        for ready in run.ready.values():
            ready.update()

    def _first_of(self, line: _Line) -> _Ready[T] | None:
        """Find whose turn it is. What its DAG's own limits block is set aside until they ease."""
        node = line.first()
        while node:
            if isinstance(node, _Limited) and (full := unmet(node.limits, self.sizes, self._used)):
                node.is_blocked, node.blocked_by = True, full.limit
                self._blocked.setdefault(full.limit, {})[node] = None
                node.update()
                node = line.first()
            elif isinstance(node, _Ready):
                return node
            else:
                node = node.first()
        return None

    def _heaviest(self, run: _Run[T], full: _Line | None = None) -> _Ready[T]:
        """Of a run that has a task that fits, or one that would if this line's queue had room."""
        among: Iterable[_Ready[T]] = run.ready.values()
        if len(run.ready) > 1 and full:
            among = (r for r in among if r.line is full and self._fits(_own(r.demands)))
        elif len(run.ready) > 1:
            among = (ready for ready in among if self._fits(ready.demands))
        return min(among, key=lambda ready: ready.tasks[0][:2])

    def _choose(self, firsts: list[_Ready[T]]) -> _Ready[T]:
        """Decide between lines: by who holds least of a pool that they share, then of a queue."""
        if len(firsts) == 1:
            return firsts[0]
        rivals: defaultdict[Hashable, list[_Ready[T]]] = defaultdict(list)
        for ready in firsts:
            line = ready.line
            rivals[line.pool if line.pool in line.counted else line].append(ready)
        best = (min(r, key=lambda r: self._claim_to(r.line.pool, r)) for r in rivals.values())
        return min(best, key=lambda ready: self._claim_to(ready.line.queue, ready))

    def _claim_to(self, limit: Limit, ready: _Ready[T]) -> tuple[int, ...]:
        of_team, of_dag, of_share = (self._held[limit][party] for party in ready.run.parties)
        return of_team, ready.tasks[0][2], of_dag, of_share, ready.share.turn

    def _may_overtake(self, ready: _Ready[T]) -> bool:
        """Whether its share has nothing in the queue, where only those wait who have more running.

        As they must have something running, those that are overtaken cannot starve.
        """
        queue, ours = ready.line.queue, ready.run.parties
        held, joined = self._held[queue], self._joined[queue]
        # Workers take messages in order, so the latest to join are those that wait.
        waiting = self._used[queue] - self.sizes.slots.get(queue, 0)
        if ours[-1] in held or not 0 < waiting < len(joined):
            return False
        not_running: Counter[Hashable] = Counter()
        for (run, _), priority in islice(reversed(joined.items()), waiting):
            not_running.update(run.parties)
            theirs, own = next((a, b) for a, b in zip(run.parties, ours, strict=True) if a != b)
            is_more_urgent = run.parties[0] == ours[0] and -priority < ready.tasks[0][2]
            if is_more_urgent or held[theirs] - not_running[theirs] <= held[own]:
                return False
        return True

    def _start(self, ready: _Ready[T], overtakes: bool) -> tuple[int, T, bool]:
        *_, urgency, item = heapq.heappop(ready.tasks)
        run = ready.run
        run.turn = next_turn()
        self.occupy(run.pk, item, ready.demands, -urgency)
        if overtakes:
            self._joined[ready.line.queue].pop((run, item))
        if not ready.tasks:
            self._remove(ready)
        return run.pk, item, overtakes

    def _remove(self, ready: _Ready[T]) -> None:
        del ready.run.ready[ready.demands]
        ready.tasks.clear()
        ready.update()
        for node in (ready, ready.parent):
            if isinstance(node, _Limited) and node.blocked_by and not node.is_needed():
                del self._blocked[node.blocked_by][node]
                if not self._blocked[node.blocked_by]:
                    del self._blocked[node.blocked_by]


def _own(demands: Demands) -> Demands:
    _, of_dag, of_run = _by_scope(demands)
    return of_dag + of_run


def _add(counts: Counter[Any], key: Hashable, amount: int) -> None:
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)
