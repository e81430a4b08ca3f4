"""Measuring the whole cluster, for the Cluster page and for metrics.

Tasks and runs count only if the caller may read their DAG. Workers are shown as they are.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.slot_limits import Limit
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.cluster import backlog, slot_usage
from orchestrator.services.cluster.pools import MissingPool, PoolUsage, missing_in, with_usage
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import NarrowedDag
from orchestrator.store.cluster import changes, jobs, leadership, workers
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import runs

Stamp = changes.Stamp

# An attempt's end is stamped a moment before it commits, so the newest are left for next time.
_SETTLE = timedelta(seconds=2)


class QueueUsage(NamedTuple):
    """A queue's workers and slots, and the tasks that have or want one."""

    name: str
    workers: int  # that take new tasks
    slots: int
    running: int
    waiting: int


class Capacity(NamedTuple):
    """What the cluster has to run tasks with, and how much of it is taken."""

    workers: list[workers.Worker]
    leader: leadership.Leader | None
    queues: list[QueueUsage]
    pools: list[PoolUsage]
    missing_pools: list[MissingPool]
    waits: list[backlog.Wait]


class Readers(NamedTuple):
    """Who may read a DAG that has `access_control`. Many DAGs have the same."""

    team: str
    named: frozenset[str]

    @classmethod
    def of(cls, dag: NarrowedDag) -> "Readers":
        named = (name for name, rights in dag.access_control.items() if Right.READ in rights)
        return cls(dag.team, frozenset(named))

    def include(self, caller: Principal) -> bool:
        return caller.may(Right.READ, self.team, dict.fromkeys(self.named, (Right.READ,)))


class EndedAttempt(NamedTuple):
    """How an attempt ended, and how long it took from queued to running."""

    outcome: str
    hand_off_seconds: float
    readers: Readers | None  # None for everyone


class Sample(NamedTuple):
    """The figures behind the metrics, at one moment."""

    workers: list[workers.Worker]
    waiting: dict[str, int]  # by queue, the tasks that are ready or queued
    has_leader: bool
    open_runs: int
    schedule_lag_seconds: float
    background_jobs: dict[str, jobs.Backlog]  # by kind
    ended: list[EndedAttempt]  # of every DAG: they are counted once, for all later callers
    ended_until: datetime  # pass it as `since` next time


def get_capacity(cluster: Cluster, caller: Principal) -> Capacity:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        roster, leader = workers.list_all(db), leadership.current(db)
        hidden = dag_access.hidden_ids(db, caller)
        usage = slot_usage.measure(db, cluster.graphs, hidden)
        pools = with_usage(db, usage)
        whole = slot_usage.measure(db, cluster.graphs) if hidden else usage
        waits = backlog.list_waits(db, whole, hidden, roster, has_leader=leader is not None)
    names = {limit.name for limit in (*usage.sizes, *usage.waiting) if limit.kind == "queue"}
    queues = []
    for name in sorted(names):
        serving = [
            worker.capacity.slots
            for worker in roster
            if name in worker.served and worker.takes_tasks
        ]
        running, waiting = (each[Limit("queue", name)] for each in (usage.running, usage.waiting))
        queues.append(QueueUsage(name, len(serving), sum(serving), running, waiting))
    return Capacity(roster, leader, queues, pools, missing_in(usage), waits)


def read_stamp(cluster: Cluster, before: Stamp | None) -> Stamp | None:
    """Read what tells whether anything has changed. It says nothing of what has."""
    with cluster.database.connect() as db:
        return changes.read_stamp(db, before)


def database_time(cluster: Cluster) -> datetime:
    """Read the cluster's clock, for the `since` of a first sample."""
    with cluster.database.connect() as db:
        return current_time(db)


def take_sample(cluster: Cluster, caller: Principal, since: datetime) -> Sample:
    """Read the present figures, and the attempts that have ended after `since`."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        now = current_time(db)
        until = max(since, now - _SETTLE)
        hidden = dag_access.hidden_ids(db, caller)
        waiting = slot_usage.measure(db, cluster.graphs, hidden).waiting
        overdue = (now - at for dag_id, at in dags.overdue(db, now) if dag_id not in hidden)
        narrowed = {dag.dag_id: Readers.of(dag) for dag in dags.list_narrowed(db)}
        return Sample(
            workers.list_all(db),
            {limit.name: count for limit, count in waiting.items() if limit.kind == "queue"},
            leadership.current(db) is not None,
            runs.count_open_except(db, hidden),
            max(overdue, default=timedelta()).total_seconds(),
            jobs.backlog(db, now),
            [
                EndedAttempt(
                    outcome, max(0, (start - queued).total_seconds()), narrowed.get(dag_id)
                )
                for dag_id, outcome, queued, start in runs.attempts_ended(db, since, until)
            ],
            until,
        )
