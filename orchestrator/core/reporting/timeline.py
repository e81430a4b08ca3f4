"""Works out where a run's time went: how long each try waited, and which ones held up its end."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import accumulate

from orchestrator.core.records import RunInfo
from orchestrator.core.reporting.rounds import Try, retries_among, rounds_of
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.runs.retries import after
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.core.spec.graph import Graph

# A slot that comes free is taken within this time, and a try that waits longer had none.
_HAND_OVER = timedelta(seconds=2)
_MOST_SUSPECTS = 50


class Timeline:
    """The tries of one run, and what each had to wait for."""

    def __init__(self, graph: Graph, run: RunInfo, tries: Iterable[Try], now: datetime) -> None:
        self._graph = graph
        self.tries = sorted(tries, key=_end)
        self.rounds = rounds_of(run, graph, self.tries, now)
        self._round_offsets = [0, *accumulate(each.seconds for each in self.rounds)]
        self._ran = [one for one in self.tries if one.worker]
        self._queueings = sorted(one.queued_at for one in self._ran)
        self._retries = retries_among(graph, self._ran)
        self._by_task: defaultdict[str, list[Try]] = defaultdict(list)
        self._by_number = {(one.name, one.number): one for one in self.tries}
        for one in self.tries:
            self._by_task[one.task_id].append(one)

    def offset(self, moment: datetime) -> float:
        """The seconds for which the run had been open by then."""
        number = self._round_at(moment)
        within = max(0, (moment - self.rounds[number].start).total_seconds())
        if number < len(self.rounds) - 1:
            within = min(within, self.rounds[number].seconds)
        return self._round_offsets[number] + within

    def _round_at(self, moment: datetime) -> int:
        return max(0, bisect_right(self.rounds, moment, key=lambda each: each.start) - 1)

    def ready_at(self, one: Try) -> datetime:
        """Return when the try had nothing left to wait for but a slot or its retry delay."""
        began = self.rounds[self._round_at(one.started_at)].start
        awaited = self._awaited_by(one)
        if awaited is None or awaited.ended_at <= began:
            return min(one.started_at, began)
        is_cleared = awaited.name == one.name and one not in self._retries
        # When a person stepped in is not stored, and the time before that was no wait.
        return one.queued_at if is_cleared or awaited.is_overruled else awaited.ended_at

    def slot_holder(self, one: Try) -> Try | None:
        """Return the try of this run whose end gave it a slot, if it had to wait for one."""
        if not one.worker or (task := self._graph.tasks.get(one.task_id)) is None:
            return None
        due = self.ready_at(one)
        if one in self._retries:
            due = after(due, task.retry.delay)
        # The coordinator keeps a try back for a limit, and a worker for want of a slot.
        waits = ((one.started_at, self._filled_worker), (one.queued_at, self._filled_limit))
        for moment, is_cause in waits:
            last = bisect_right(self._ran, moment, key=_end)
            for other in reversed(self._ran[max(0, last - _MOST_SUSPECTS) : last]):
                if other.ended_at <= max(due, moment - _HAND_OVER):
                    break
                if other is not one and is_cause(other, one, due):
                    return other
        return None

    def _filled_worker(self, other: Try, one: Try, due: datetime) -> bool:
        return other.worker == one.worker and other.ended_at - max(due, one.queued_at) > _HAND_OVER

    def _filled_limit(self, other: Try, one: Try, due: datetime) -> bool:
        task, theirs = self._graph.tasks[one.task_id], self._graph.tasks.get(other.task_id)
        if theirs is None:
            return False
        at = other.ended_at
        in_flight = bisect_left(self._queueings, at) - bisect_left(self._ran, at, key=_end)
        return (
            in_flight >= self._graph.spec.max_active_tasks
            or task.pool == theirs.pool != DEFAULT_POOL
            or (task is theirs and bool(task.max_active_per_dag or task.max_active_per_run))
            or (task.queue == theirs.queue and at - due > _HAND_OVER)
        )

    def critical_path(self) -> dict[Try, datetime]:
        """Return the try that ended last in each round, the one that it waited for, and so on back.

        With each comes the time from which the path waited for it.
        """
        path: dict[Try, datetime] = {}
        for number, last in {self._round_at(one.started_at): one for one in self._ran}.items():
            step: Try | None = last
            while step and step not in path and self._round_at(step.started_at) == number:
                holder = self.slot_holder(step)
                path[step] = holder.ended_at if holder else self.ready_at(step)
                step = holder or self._awaited_by(step)
        return path

    def _awaited_by(self, one: Try) -> Try | None:
        """Return the last to end before it began, of its own previous try and its parents."""
        earlier = [self._by_number.get((one.name, one.number - 1))]
        for parent in self._graph.parents.get(one.task_id, ()):
            if self._share_an_index(parent, one):
                candidates = [self._last_try(instance_name(parent, one.map_index))]
                earlier += (c for c in candidates if c and c.ended_at <= one.started_at)
            elif ended := bisect_right(self._by_task[parent], one.started_at, key=_end):
                earlier.append(self._by_task[parent][ended - 1])
        return max(filter(None, earlier), key=_end, default=None)

    def _share_an_index(self, parent: str, one: Try) -> bool:
        mapped_by = self._graph.tasks[parent].mapped_by
        return mapped_by is not None and mapped_by == self._graph.tasks[one.task_id].mapped_by

    def _last_try(self, name: str) -> Try | None:
        number = 0
        while (name, number + 1) in self._by_number:
            number += 1
        return self._by_number.get((name, number))


def _end(one: Try) -> datetime:
    return one.ended_at
