"""Changing a run's course for a person: previewing a clear, mark or cancel, and having it done."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.run_commands.commands import (
    Clear,
    Effects,
    RunCommand,
    Selection,
    action_of,
    describe,
)
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.services.runs.command_plans import Plan
from orchestrator.services.runs.commands import Written, submit_and_wait
from orchestrator.services.runs.run_queries import find_run
from orchestrator.store.access import audit
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import commands

_WAIT_SECONDS = 15.0
_POLL_SECONDS = 0.02


class CommandReport(NamedTuple):
    """What a command did to a run, or would do."""

    effects: Effects
    version: int  # the number of the bundle's version that the run uses afterwards
    newest_version: int
    preview: str  # given with the command, it has it do just this or be refused
    applied: bool  # false after a dry run, and while the command waits for a coordinator


def clear(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    selection: Selection,
    *,
    latest: bool,
    preview: str | None,
    dry_run: bool,
) -> CommandReport:
    """Have tasks run again: on the run's own code, or with `latest` on the newest."""
    caller.require(Role.OPERATOR)
    newest = newest_version(cluster, caller, dag_id) if latest else None
    command = Clear(selection, newest, grants=caller.grants, preview=preview)
    return apply(cluster, caller, dag_id, run_id, command, dry_run=dry_run)


def apply(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    command: RunCommand,
    *,
    dry_run: bool,
) -> CommandReport:
    """Work out what a command does, and unless it is a dry run, have the coordinator do it."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        run = find_run(db, caller, dag_id, run_id)
        plan = Plan(db, cluster.graphs, run.pk, datetime.now(UTC))
        report = CommandReport(
            plan.work_out(command, caller.name),
            bundles.version_of_dag(db, plan.dag_version_id).number,
            dag.version,
            plan.digest,
            applied=False,
        )
    if dry_run:
        return report

    def write(db: sa.Connection) -> Written:
        command_id = commands.add(db, run.pk, command, caller.name)
        target = audit.Subject(dag_id, run.info.run_id)
        audit.record(db, caller.name, action_of(command), target, describe(command))
        return Written(run.pk, command_id)

    applied = submit_and_wait(cluster.database, write, _WAIT_SECONDS)
    return report._replace(effects=applied.effects, applied=True) if applied else report


def newest_version(cluster: Cluster, caller: Principal, dag_id: str) -> int:
    """Return the id of the DAG's newest version.

    A file that reads the outside is loaded again first, or the tasks would find it changed.
    """
    caller.require(Role.OPERATOR)
    with cluster.database.transaction() as db:
        dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        dag = dags.get_present(db, dag_id)
        if not cluster.graphs.get(db, dag.dag_version_id).spec.can_change_any_time:
            return dag.dag_version_id
        job = load_requests.refresh_dag(db, dag)
    cluster.announce_jobs()
    give_up_at = time.monotonic() + _WAIT_SECONDS
    while True:
        with cluster.database.connect() as db:
            if not jobs.exists(db, job) or time.monotonic() > give_up_at:
                return dags.get_present(db, dag_id).dag_version_id
        time.sleep(_POLL_SECONDS)
