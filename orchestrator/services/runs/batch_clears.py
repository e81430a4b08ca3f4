"""Clearing tasks in many runs, of any DAGs, by one preview."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import Conflict, TooLarge
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.run_commands.commands import Clear, Effects, Selection
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunState
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import clear_mark_cancel, commands
from orchestrator.services.runs.command_plans import Plan
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import runs

_STALE = "Something has changed since the preview, so nothing was done. Look at it again."

# What to clear in a run, given the graph that the run has afterwards.
Chooser = Callable[[runs.Run, Graph], Selection]


class RunEffects(NamedTuple):
    """What a batch does to one run."""

    run: runs.Run
    effects: Effects
    is_outdated: bool  # its DAG had newer code before the batch
    refusal: str | None = None  # if it changed in the moment between the check and its turn


class Batch(NamedTuple):
    """What clearing many runs did, or would do."""

    runs: list[RunEffects]
    preview: str  # given with the request, it has it do just this or be refused
    applied: bool  # false after a dry run, and while the commands wait for a coordinator


def clear(
    cluster: Cluster,
    caller: Principal,
    run_pks: Sequence[int],
    choose: Chooser,
    *,
    latest: bool,
    preview: str | None,
    dry_run: bool,
) -> Batch:
    """Clear what `choose` selects in each run. One in which that is nothing is left alone."""
    caller.require(Role.OPERATOR)
    if len(run_pks) > limits.CHANGED_RUNS:
        raise TooLarge(f"That is more than {limits.CHANGED_RUNS:,} runs. Take fewer at once.")
    with cluster.database.connect() as db:
        dag_ids = sorted({run.info.dag_id for run in runs.by_pks(db, run_pks)})
        dags = [dag_access.require(db, caller, Right.CHANGE_RUNS, each) for each in dag_ids]
    newest = _newest_versions(cluster, caller, dags, reload=latest)
    with cluster.database.connect() as db:
        planned = _plan(cluster, db, caller, runs.by_pks(db, run_pks), choose, newest, latest)
    agreed = " ".join(f"{each.run.pk}:{command.preview}" for each, command in planned)
    batch = Batch([each for each, _ in planned], hashlib.sha256(agreed.encode()).hexdigest(), False)
    if preview not in (None, batch.preview):
        raise Conflict(_STALE)
    if dry_run:
        return batch
    # Without a preview nobody has agreed to a list, so a run that has moved on is cleared too.
    wanted = [(e.run, each if preview else replace(each, preview=None)) for e, each in planned]
    results = commands.submit_each(cluster.database, caller.name, wanted, heeds_pause=False)
    if results is None:
        return batch
    done = [
        each._replace(effects=result.effects)
        if isinstance(result, commands.Applied)
        else each._replace(effects=Effects(), refusal=str(result))
        for each, result in zip(batch.runs, results, strict=True)
    ]
    return batch._replace(runs=done, applied=True)


def _newest_versions(
    cluster: Cluster, caller: Principal, dags: Collection[Dag], *, reload: bool
) -> dict[str, int]:
    """A DAG that is gone from its bundle has no newer code to move to."""
    return {
        dag.dag_id: clear_mark_cancel.newest_version(cluster, caller, dag.dag_id)
        if reload
        else dag.dag_version_id
        for dag in dags
        if dag.present
    }


def _plan(
    cluster: Cluster,
    db: sa.Connection,
    caller: Principal,
    found: Sequence[runs.Run],
    choose: Chooser,
    newest: dict[str, int],
    latest: bool,
) -> list[tuple[RunEffects, Clear]]:
    planned, tasks = [], 0
    for run in found:
        newer = newest.get(run.info.dag_id, run.dag_version_id)
        graph = cluster.graphs.get(db, newer if latest else run.dag_version_id)
        command = Clear(choose(run, graph), newer if latest else None, grants=caller.grants)
        plan = Plan(db, cluster.graphs, run.pk, datetime.now(UTC))
        effects = plan.work_out(command, caller.name)
        # Newer code alone is no reason to reopen a run.
        if len(effects.tasks) > len(effects.added) or _loses_a_failure(plan, effects):
            each = RunEffects(run, effects, newer != run.dag_version_id)
            planned.append((each, replace(command, preview=plan.digest)))
        if (tasks := tasks + len(effects.tasks)) > limits.CHANGED_INSTANCES:
            most = limits.CHANGED_INSTANCES
            raise TooLarge(f"That is more than {most:,} task instances. Take fewer at once.")
    return planned


def _loses_a_failure(plan: Plan, effects: Effects) -> bool:
    """Whether the newer code mends a failed run by having another task in the place of one."""
    return bool(effects.removed) and plan.own.run.info.state is RunState.FAILED
