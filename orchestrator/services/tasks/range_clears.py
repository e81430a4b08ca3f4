"""Clearing tasks in the runs of a DAG between two dates, for a person."""

from datetime import datetime

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, NotFound, TooLarge, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.rights import Right
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import batch_clears
from orchestrator.services.tasks.task_changes import names_in, narrowed
from orchestrator.store.runs import runs


def clear_range(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    first: datetime,
    last: datetime,
    selection: Selection,
    *,
    latest: bool,
    preview: str | None,
    dry_run: bool,
) -> batch_clears.Batch:
    """Clear the selection in each run, oldest first. A task that a run lacks is passed over.

    Both ends are included. A run with no logical date counts by its `run_after`.
    """
    caller.require(Role.OPERATOR)
    if first > last:
        raise BadInput("The first date is after the last.")
    most = limits.CLEARED_RANGE_RUNS
    wanted = FindRuns(
        dag_ids=(dag_id,), earliest=first, latest=last, undated_too=True, limit=most + 1
    )
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        found = runs.find(db, wanted)
        if len(found) > most:
            raise TooLarge(f"That is more than {most:,} runs. Give narrower dates.")
        versions = {dag.dag_version_id, *(run.dag_version_id for run in found)}
        known = set().union(*(names_in(cluster.graphs.get(db, pk)) for pk in versions))
    for name in selection.names:
        if name not in known:
            raise NotFound(f"DAG {dag_id!r} has no task {name!r}.{did_you_mean(name, known)}")

    def choose(run: runs.Run, graph: Graph) -> Selection:
        return narrowed(selection, names_in(graph).__contains__)

    pks = [run.pk for run in reversed(found)]
    return batch_clears.clear(
        cluster, caller, pks, choose, latest=latest, preview=preview, dry_run=dry_run
    )
