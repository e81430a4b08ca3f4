"""Gathering what `core`'s explainer needs in order to say why a task is in its state."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.explain import ClusterSnapshot, Explainer, Pacing
from orchestrator.core.runs.instance import Instance
from orchestrator.core.scheduling.placement import SHARED
from orchestrator.core.states import TaskState
from orchestrator.services.cluster import slot_usage
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import leadership, placements, workers
from orchestrator.store.runs import approvals, backfills, instances, pauses, runs, triggers


class Explanation(NamedTuple):
    """Sentences that lead from a task instance back to the root cause, and then the way out."""

    task: str
    state: TaskState
    sentences: list[str]


def explain(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, name: str, map_index: int
) -> Explanation:
    """Explain a task. For a group or a whole mapped task, pick what most needs attention."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        run = find_run(db, caller, dag_id, run_id)
        graph = cluster.graphs.get(db, run.dag_version_id)
        is_group = any(group.group_id == name for group in graph.spec.groups)
        members = graph.members(name) if is_group else [name]
        is_whole = map_index == UNMAPPED
        worst = instances.page_of_tasks(db, run.pk, members, UNMAPPED, limit=1) if is_whole else ()
        row = worst[0] if worst else find_instance(cluster, db, run, name, map_index)
        return _explain(cluster, db, run, name, row)


def explain_row(
    cluster: Cluster, caller: Principal, run: runs.Run, task_id: str, row: instances.Row | None
) -> Explanation:
    """Explain an instance that was read already, or `task_id` if it has none yet."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return _explain(cluster, db, run, task_id, row)


def _explain(
    cluster: Cluster, db: sa.Connection, run: runs.Run, task_id: str, row: instances.Row | None
) -> Explanation:
    stored = {instance.id: instance for instance in instances.load(db, run.pk)}
    instance = stored[row.id] if row else Instance(task_id)
    state = instance.state
    usage = slot_usage.measure(db, cluster.graphs)
    dag = dags.get(db, run.info.dag_id)
    newest = cluster.graphs.get(db, dag.dag_version_id)
    backfill = backfills.lookup(db, run.paced_by) if run.paced_by else None
    snapshot = ClusterSnapshot(
        run.pk,
        usage.sizes,
        usage.used,
        has_leader=leadership.current(db) is not None,
        running_runs=runs.count_running(db, run.info.dag_id, run.paced_by),
        max_active_runs=newest.spec.max_active_runs,
        pause_exemptions=run.pause_exemptions,
        paused_runs=len(pauses.held_running(db, run.info.dag_id)),
        refreshing=run.refreshed is False,
        refresh_queue=dag.summary.queue,
        cancelled=run.cancelled_by is not None,
        newer_code=newest if dag.present and dag.dag_version_id != run.dag_version_id else None,
        unstartable=_unstartable(workers.list_all(db), run.dag_version_id),
        placement=placements.by_team(db).get(dag.team, SHARED),
        free_triggers=triggers.free_of_run(db, run.pk),
        not_before=run.not_before,
        approvals={each.name: each for each in approvals.list_open(db, run_pk=run.pk)},
        pacing=Pacing(backfill.id, backfill.state, backfill.max_active_runs) if backfill else None,
    )
    graph = cluster.graphs.get(db, run.dag_version_id)
    sentences = Explainer(graph, run.info, stored.values(), snapshot).explain(instance)
    return Explanation(instance.name, state, sentences)


def _unstartable(roster: list[workers.Worker], dag_version_id: int) -> dict[str, str]:
    """By queue, why none of its workers can start a task of this code."""
    taking = [worker for worker in roster if worker.takes_tasks]
    heard = {queue for worker in taking if not worker.is_silent for queue in worker.served}
    silent = {q: f"{w.name}: {w.problem}" for w in taking for q in w.served if q not in heard}
    unwell = workers.unstartable_tasks(roster).items()
    return silent | {queue: why for (queue, code), why in unwell if code == dag_version_id}
