"""Measuring the whole cluster, for the Cluster page and for metrics."""

from datetime import datetime, timedelta
from typing import NamedTuple

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.admission import Limit
from orchestrator.services.cluster import slot_usage
from orchestrator.services.cluster.pools import PoolUsage, with_usage
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import leadership, workers
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import attempts, runs

# An attempt's end is stamped a moment before it commits, so the newest are left for next time.
_SETTLE = timedelta(seconds=2)


class QueueUsage(NamedTuple):
    """A queue's workers and slots, and the tasks that have or want one."""

    name: str
    workers: int
    slots: int
    running: int
    waiting: int


class Capacity(NamedTuple):
    """What the cluster has to run tasks with, and how much of it is taken."""

    workers: list[workers.Worker]
    leader: leadership.Leader | None
    queues: list[QueueUsage]
    pools: list[PoolUsage]


class EndedAttempt(NamedTuple):
    """How an attempt ended, and how long it took from queued to running."""

    outcome: str
    hand_off_seconds: float


class Sample(NamedTuple):
    """The figures behind the metrics, at one moment."""

    workers: list[workers.Worker]
    waiting: dict[str, int]  # by queue, the tasks that are ready or queued
    has_leader: bool
    open_runs: int
    schedule_lag_seconds: float
    ended: list[EndedAttempt]
    ended_until: datetime  # pass it as `since` next time


def get_capacity(cluster: Cluster, caller: Principal) -> Capacity:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        roster, leader = workers.list_all(db), leadership.current(db)
        usage = slot_usage.measure(db, cluster.graphs)
        pools = with_usage(db, usage)
        running = slot_usage.running_by_queue(db, cluster.graphs)
    names = {limit.name for limit in (*usage.sizes, *usage.waiting) if limit.kind == "queue"}
    queues = []
    for name in sorted(names):
        serving = [worker.capacity.slots for worker in roster if name in worker.queues]
        waiting = usage.waiting[Limit("queue", name)]
        queues.append(QueueUsage(name, len(serving), sum(serving), running[name], waiting))
    return Capacity(roster, leader, queues, pools)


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
        waiting = slot_usage.measure(db, cluster.graphs).waiting
        return Sample(
            workers.list_all(db),
            {limit.name: count for limit, count in waiting.items() if limit.kind == "queue"},
            leadership.current(db) is not None,
            runs.count_open(db),
            max(((now - at).total_seconds() for _, at in dags.due(db, now)), default=0),
            [
                EndedAttempt(outcome, max(0, (started_at - queued_at).total_seconds()))
                for outcome, queued_at, started_at in attempts.ended_between(db, since, until)
            ],
            until,
        )
