"""Running again all the tasks that have failed for one cause."""

from collections import defaultdict
from typing import NamedTuple

from orchestrator.core.errors import Forbidden, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.run_commands import rules
from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.rights import Right
from orchestrator.services.context import Cluster
from orchestrator.services.on_call import failure_groups
from orchestrator.services.runs import batch_clears
from orchestrator.store.runs import failures, runs


class Rerun(NamedTuple):
    """What a rerun did, or would do."""

    batch: batch_clears.Batch
    not_allowed: list[str]  # the group's DAGs whose runs the caller may not clear


def rerun(
    cluster: Cluster,
    caller: Principal,
    group_id: str,
    team: str,
    *,
    latest: bool,
    preview: str | None,
    dry_run: bool,
) -> Rerun:
    """Clear a group's tasks, with what lies below them, in the DAGs where the caller may."""
    caller.require(Role.OPERATOR)
    found = failure_groups.get_group(cluster, caller, group_id, team)
    if found.group is None:
        raise NotFound(f"No task of the group {group_id} is failed any more.")
    dags = [found.scope.dags[dag_id] for dag_id in found.group.dag_ids]
    if not (allowed := {dag.dag_id for dag in dags if caller.may_on(Right.CHANGE_RUNS, dag)}):
        raise Forbidden(caller.why_not(dags[0]))
    by_run = defaultdict(list)
    for task in found.group.tasks:
        if task.dag_id in allowed:
            by_run[task.run_pk].append((task.task_id, task.map_index))
    # Left skipped, these would let the run end green with their work undone.
    with cluster.database.connect() as db:
        for run_pk, task_id, map_index in failures.cut_off_tasks(db, by_run):
            by_run[run_pk].append((task_id, map_index))

    def choose(run: runs.Run, graph: Graph) -> Selection:
        # With fail_fast, one failure has stopped the rest. Of a task that is gone, what lay below
        # it can no longer be told.
        if graph.spec.fail_fast or not all(rules.has_place(graph, *t) for t in by_run[run.pk]):
            return Selection(only_failed=True)
        return Selection((), downstream=True, indexed=tuple(by_run[run.pk]))

    batch = batch_clears.clear(
        cluster, caller, list(by_run), choose, latest=latest, preview=preview, dry_run=dry_run
    )
    return Rerun(batch, [each for each in found.group.dag_ids if each not in allowed])
