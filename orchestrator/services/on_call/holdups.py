"""What is late or stuck, grouped by the reason."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.scheduling.placement import SHARED
from orchestrator.core.scheduling.slot_limits import Demands, demands_of, unmet, why_waiting
from orchestrator.process import shelf_life
from orchestrator.services.cluster import slot_usage
from orchestrator.services.context import Cluster
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import leadership, placements, workers
from orchestrator.store.runs import lateness, overrides, ready_tasks, runs
from orchestrator.store.runs.ready_tasks import OpenRun

# What no waiting will cure is told at once. Anything else is first given this long.
PATIENCE = timedelta(minutes=5)
_NO_COORDINATOR = "no coordinator is running"


class Waiting(NamedTuple):
    """A run that does not start or does not go on."""

    dag_id: str
    run_id: str | None  # None if the schedule has yet to make it
    task_id: str | None  # None if the whole run waits
    number: int  # of the task's instances, or of the DAG's runs
    since: datetime


class Holdup(NamedTuple):
    """All that waits for one reason, the longest first."""

    why: str
    waiting: list[Waiting]

    @property
    def is_of_tasks(self) -> bool:
        return self.waiting[0].task_id is not None


_Found = Iterator[tuple[str, Waiting]]


def find(
    cluster: Cluster, db: sa.Connection, dags: Mapping[str, Dag], now: datetime
) -> list[Holdup]:
    """List the reasons, the one that holds most first."""
    shelf_life.limit(PATIENCE.total_seconds())  # for what is not even due yet
    open_runs, has_leader = ready_tasks.open_runs(db, dags), leadership.current(db) is not None
    going = {run.pk: run for run in open_runs if not run.is_held}
    grouped: defaultdict[tuple[str, bool], list[Waiting]] = defaultdict(list)
    for why, waiting in (
        *_without_slots(cluster, db, dags, going, now),
        *_behind_earlier_runs(db, going, now),
        *_not_started(cluster, db, dags, now, has_leader),
        *_paused(open_runs, now),
    ):
        grouped[why, waiting.task_id is None].append(waiting)
    found = [Holdup(why, sorted(each, key=lambda w: w.since)) for (why, _), each in grouped.items()]
    return sorted(found, key=lambda holdup: (-len(holdup.waiting), holdup.why))


def _is_overdue(since: datetime, now: datetime) -> bool:
    return not shelf_life.is_after(since, now - PATIENCE)


def _without_slots(
    cluster: Cluster,
    db: sa.Connection,
    dags: Mapping[str, Dag],
    going: Mapping[int, OpenRun],
    now: datetime,
) -> _Found:
    ready = [task for task in ready_tasks.ready(db, dags) if task.run_pk in going]
    if not ready:
        return
    usage, placed = slot_usage.measure(db, cluster.graphs), placements.by_team(db)
    unstartable = workers.unstartable_tasks(workers.list_all(db))
    for each in ready:
        run = going[each.run_pk]
        graph = cluster.graphs.get(db, run.dag_version_id)
        task = graph.task_with(each.task_id, overrides.decode(each.overrides))
        placement = placed.get(dags[run.dag_id].team, SHARED)
        demands = demands_of(graph.spec, task, run.pk, placement)
        waiting = Waiting(run.dag_id, run.run_id, each.task_id, each.number, run.moved_at)
        if unmet(demands, usage.sizes, {}):
            yield why_waiting(demands, usage.sizes, {}), waiting
        elif problem := unstartable.get((placement.queue(task.queue), run.dag_version_id)):
            yield f"every worker of the queue {task.queue!r} is unwell, such as {problem}", waiting
        elif _is_overdue(run.moved_at, now):
            yield _why_no_slot(demands, usage, task.queue), waiting


def _why_no_slot(demands: Demands, usage: slot_usage.SlotUsage, queue: str) -> str:
    if unmet(demands, usage.sizes, usage.used):
        return why_waiting(demands, usage.sizes, usage.used)
    return f"no worker of the queue {queue!r} has come free"


def _behind_earlier_runs(db: sa.Connection, going: Mapping[int, OpenRun], now: datetime) -> _Found:
    idle = [pk for pk, run in going.items() if run.is_idle and _is_overdue(run.moved_at, now)]
    for pk, (task_id, reason) in ready_tasks.first_holdup(db, idle).items() if idle else ():
        run = going[pk]
        yield reason, Waiting(run.dag_id, run.run_id, task_id, 1, run.moved_at)


def _not_started(
    cluster: Cluster, db: sa.Connection, dags: Mapping[str, Dag], now: datetime, has_leader: bool
) -> _Found:
    for late in lateness.late_dags(db, now):
        if (dag := dags.get(late.dag_id)) and _is_overdue(late.due_at, now):
            why = _why_late(cluster, db, dag, late) if has_leader else _NO_COORDINATOR
            yield why, Waiting(dag.dag_id, late.run_id, None, late.queued or 1, late.due_at)


def _why_late(cluster: Cluster, db: sa.Connection, dag: Dag, late: lateness.LateDag) -> str:
    if late.run_id and (run := runs.lookup(db, dag.dag_id, late.run_id)) and run.refreshed is False:
        return "the DAG's file reads the outside, and no worker has loaded it again"
    most = cluster.graphs.get(db, dag.dag_version_id).spec.max_active_runs
    if runs.room_for(db, dag.dag_id, most) <= 0:
        return f"earlier runs have not ended, and the DAG is at its max_active_runs of {most}"
    return "the coordinator is behind"


def _paused(open_runs: list[OpenRun], now: datetime) -> _Found:
    for run in open_runs:
        if run.is_held and _is_overdue(run.moved_at, now):
            yield "the DAG is paused", Waiting(run.dag_id, run.run_id, None, 1, run.moved_at)
