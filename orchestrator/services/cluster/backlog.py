"""The tasks that are ready and have no slot, gathered by what they wait for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.scheduling.slot_limits import unmet, why_unserved, why_waiting
from orchestrator.core.wording import listed
from orchestrator.services.cluster.slot_usage import SlotUsage, Waiters
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import workers
from orchestrator.store.runs import runs

_MOST_REASONS = 50


class Wait(NamedTuple):
    """Tasks that wait for one reason, and the one of them that is in the oldest run."""

    reason: str
    is_stuck: bool  # it will not pass unless someone acts
    tasks: int
    dag_ids: list[str]  # the one with the most tasks first
    dag_id: str
    run_id: str
    task_id: str


def list_waits(
    db: sa.Connection,
    usage: SlotUsage,
    hidden: Collection[str],
    roster: list[workers.Worker],
    *,
    has_leader: bool,
) -> list[Wait]:
    """The stuck come first. `usage` is that of all DAGs, as a hidden one fills a pool too."""
    shown = [each for each in usage.waiters if each.dag_id not in hidden]

    @cache
    def is_paused(dag_id: str) -> bool:
        return bool((dag := dags.lookup(db, dag_id)) and dag.paused)

    reasons, groups = _Reasons(usage, roster, is_paused, has_leader), defaultdict(list)
    for waiters in shown:
        groups[reasons.of(waiters)].append(waiters)
    ranked = sorted(groups, key=lambda why: (not why[1], -sum(w.number for w in groups[why]), why))
    waits = []
    for reason, is_stuck in ranked[:_MOST_REASONS]:
        group, by_dag = groups[reason, is_stuck], Counter[str]()
        for each in sorted(group, key=lambda each: each.dag_id):
            by_dag[each.dag_id] += each.number
        first = min(group, key=lambda each: (each.run_pk, each.task_id))
        if run := runs.lookup_pk(db, first.run_pk):
            dag_ids = [dag_id for dag_id, _ in by_dag.most_common()]
            example = (first.dag_id, run.info.run_id, first.task_id)
            waits.append(Wait(reason, is_stuck, by_dag.total(), dag_ids, *example))
    return waits


class _Reasons:
    """Words the reasons for one moment's figures."""

    def __init__(
        self,
        usage: SlotUsage,
        roster: list[workers.Worker],
        is_paused: Callable[[str], bool],
        has_leader: bool,
    ) -> None:
        self._usage, self._is_paused, self._has_leader = usage, is_paused, has_leader
        self._unstartable = workers.unstartable_tasks(roster)
        self._slots: Counter[str] = Counter()
        self._idle: defaultdict[str, list[str]] = defaultdict(list)  # those that take nothing new
        for worker in roster:
            for queue in worker.served:
                self._slots[queue] += worker.capacity.slots
                if not worker.takes_tasks:
                    self._idle[queue].append(f"{worker.name} is {worker.condition}")

    def of(self, waiters: Waiters) -> tuple[str, bool]:
        """Why they wait, and whether they are stuck."""
        demands, sizes, used = waiters.demands, self._usage.sizes, self._usage.used
        queue = next(each.limit for each in demands if each.limit.kind == "queue")
        never = None if waiters.is_queued else unmet(demands, sizes, {})
        if never and never.limit.kind not in ("queue", "waiters"):
            return why_waiting(demands, sizes, used), True
        if not self._slots[queue.name]:
            idle = self._idle[queue.name]
            return why_unserved(queue.name) + (f" ({listed(idle)})" if idle else ""), True
        if cause := self._unstartable.get((queue.name, waiters.dag_version_id)):
            return f"no worker of the queue {queue.name!r} can start it: {cause}", True
        if waiters.is_queued:
            return f"it is queued for the next free slot of the queue {queue.name!r}", False
        if not self._has_leader:
            return "no coordinator is leading", True
        if not unmet(demands, sizes, used) and self._is_paused(waiters.dag_id):
            return "its DAG is paused", True
        return why_waiting(demands, sizes, used), False
