"""The stretches in which a run was open. A clear or a mark after its end begins another.

Only the times of the last are stored with the run. The earlier ones are told from its tries.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from orchestrator.core.records import RunInfo
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import TaskState

_SHORTEST_PAUSE = timedelta(seconds=1)  # anything less is one task handing over to the next


@dataclass(eq=False)
class Try:
    """One try of a task instance, with its times."""

    task_id: str
    map_index: int
    number: int
    state: str
    worker: str | None  # None for a task that was settled without one
    queued_at: datetime
    started_at: datetime
    ended_at: datetime
    # If it was deferred or rescheduled, its last turn in a slot. The earlier ones are not stored.
    last_turn: tuple[datetime, datetime] | None = None
    is_overruled: bool = False  # a mark has replaced its outcome

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)


class Round(NamedTuple):
    """One stretch in which a run was open."""

    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def retries_among(graph: Graph, tries: Iterable[Try]) -> set[Try]:
    """The tries that followed a failure by themselves, and not because someone cleared the task."""
    found = set()
    left: dict[str, int] = {}
    for one in sorted(tries, key=lambda one: one.number):
        task = graph.tasks.get(one.task_id)
        allowance = left.pop(one.name, 0)
        if allowance:
            found.add(one)
        if one.state == TaskState.FAILED and task:
            left[one.name] = allowance - 1 if allowance else task.retry.retries
    return found


def rounds_of(run: RunInfo, graph: Graph, tries: Iterable[Try], now: datetime) -> list[Round]:
    """The rounds of a run in order. One that is open lasts until now."""
    ran = sorted((one for one in tries if one.worker), key=lambda one: one.queued_at)
    last = [Round(run.started_at, run.ended_at or now)] if run.started_at else []
    # By its start, as the first of a round may be queued an instant before the round is stored.
    earlier = [one for one in ran if not last or one.started_at < last[0].start]
    if not earlier:
        return last
    if not run.clear_number:
        end = max([*(one.ended_at for one in ran), *(each.end for each in last)])
        return [Round(earlier[0].queued_at, end)]
    retries, pauses, busy_until = retries_among(graph, ran), [], earlier[0].ended_at
    for one in earlier:
        if one.queued_at - busy_until >= _SHORTEST_PAUSE and one not in retries:
            pauses.append(Round(busy_until, one.queued_at))
        busy_until = max(busy_until, one.ended_at)
    # It may have waited for a slot as well, so no more are taken than it was reopened.
    longest = sorted(pauses, key=lambda pause: -pause.seconds)[: run.clear_number - 1]
    starts = [earlier[0].queued_at, *sorted(pause.end for pause in longest)]
    ends = [*sorted(pause.start for pause in longest), min(busy_until, run.started_at or now)]
    return [*map(Round, starts, ends), *last]
