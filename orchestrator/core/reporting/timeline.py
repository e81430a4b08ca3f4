"""Works out where a run's time went: how long each try waited, and which ones held up its end."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.graph import Graph


@dataclass(eq=False)
class Try:
    """One try of a task instance, with its times."""

    task_id: str
    map_index: int
    number: int
    state: str
    worker: str | None  # None for a task that was settled without one
    started_at: datetime
    ended_at: datetime
    # If it was deferred or rescheduled, its last turn in a slot. The earlier ones are not stored.
    last_turn: tuple[datetime, datetime] | None = None

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)


class Timeline:
    """The tries of one run, and what each had to wait for."""

    def __init__(self, graph: Graph, began_at: datetime, tries: Iterable[Try]) -> None:
        self._graph, self._began_at = graph, began_at
        self.tries = sorted(tries, key=lambda one: one.ended_at)
        self._by_task: defaultdict[str, list[Try]] = defaultdict(list)
        self._by_number = {(one.name, one.number): one for one in self.tries}
        for one in self.tries:
            self._by_task[one.task_id].append(one)

    def ready_at(self, one: Try) -> datetime:
        """Return when the try had nothing left to wait for but a slot."""
        awaited = self._awaited_by(one)
        return min(one.started_at, awaited.ended_at if awaited else self._began_at)

    def critical_path(self) -> set[Try]:
        """Return the try that ended last, the one that it waited for, and so on back."""
        path: set[Try] = set()
        step = next((one for one in reversed(self.tries) if one.worker), None)
        while step and step not in path:
            path.add(step)
            step = self._awaited_by(step)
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
