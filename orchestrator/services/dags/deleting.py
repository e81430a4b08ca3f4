"""Deleting history: a whole DAG, one run, or the runs that ended before some date."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import Conflict
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.run_commands.commands import Cancel
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunState
from orchestrator.core.wording import listed
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.access import dag_access
from orchestrator.services.access.audit_trail import audited
from orchestrator.services.cluster import dag_figures
from orchestrator.services.context import Cluster
from orchestrator.services.runs import commands
from orchestrator.services.runs.command_plans import Plan
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.db.columns import in_batches
from orchestrator.store.db.database import Database
from orchestrator.store.runs import instances, remote_logs, runs

# So that no lock is held for long. A larger run has a transaction to itself.
_RUNS_PER_BATCH, _INSTANCES_PER_BATCH = 100, 2_000
_STOPPING_SECONDS, _POLL_SECONDS = 20.0, 0.05


def delete_dag(
    database: Database, caller: Principal, dag_id: str, *, with_queued: bool = False
) -> None:
    """Delete a DAG with all its runs and logs.

    It is refused while a run is open or, `with_queued`, only while one is running.
    """
    caller.require(Role.OPERATOR)
    with database.connect() as db:
        dag_access.require(db, caller, Right.DELETE, dag_id)
        if (runs.count_running if with_queued else runs.count_open)(db, dag_id):
            way_out = "Cancel them first, and let their teardowns end."
            raise Conflict(f"DAG {dag_id!r} has runs that have not ended. {way_out}")
    with audited(database, caller, "pause", audit.Subject(dag_id), "to delete it") as db:
        dags.set_paused(db, dag_id, True)
        queued = FindRuns(dag_ids=(dag_id,), states=(RunState.QUEUED,))
        waiting = runs.find(db, queued) if with_queued else []
    commands.submit_all(database, caller.name, [(run, Cancel(once=True)) for run in waiting])
    with database.connect() as db:
        ended = runs.ended_before(db, None, dag_id)
    _delete_in_batches(database, ended)
    with audited(database, caller, "delete", audit.Subject(dag_id)) as db:
        dags.delete(db, dag_id)


def delete_run(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, *, stop_it: bool
) -> None:
    """Delete a run with its tasks, logs and XComs. One that is running only with `stop_it`."""
    caller.require(Role.OPERATOR)
    database = cluster.database
    with database.connect() as db:
        dag_access.require(db, caller, Right.DELETE, dag_id)
        run = runs.get(db, dag_id, run_id)
        if run.info.state is RunState.RUNNING and not stop_it:
            raise Conflict("The run is running. Set its state to failed first.")
        if is_open := run.info.ended_at is None:
            plan = Plan(db, cluster.graphs, run.pk, datetime.now(UTC))
            if owed := plan.work_out(Cancel(), caller.name).teardowns:
                way_out = "Set its state to failed, and let that end."
                raise Conflict(f"The run still owes the teardown {listed(owed)}. {way_out}")
    if is_open:
        commands.submit_all(database, caller.name, [(run, Cancel(once=True))])
    give_up_at = time.monotonic() + _STOPPING_SECONDS
    while time.monotonic() < give_up_at:  # for the processes of its tasks to be gone
        dag_figures.catch_up(database)
        with database.transaction(notify=True) as db:
            if runs.delete_ended(db, [run.pk]):
                audit.record(db, caller.name, "delete run", audit.Subject(dag_id, run_id))
            if not runs.exists(db, run.pk):
                return
        time.sleep(_POLL_SECONDS)
    raise Conflict("Some of the run's tasks have not stopped yet. Delete it again when they have.")


class OldRuns(NamedTuple):
    """The runs that ended before a moment, of one DAG or of all."""

    before: datetime
    dag_id: str | None
    pks: Sequence[int]


def find_old_runs(
    database: Database, caller: Principal, before: datetime, dag_id: str | None
) -> OldRuns:
    """Find what `delete_old_runs` would delete, so that a person can agree to it first."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        if dag_id is not None:
            dags.get(db, dag_id)
        return OldRuns(before, dag_id, runs.ended_before(db, before, dag_id))


def delete_old_runs(database: Database, caller: Principal, old: OldRuns) -> int:
    """Delete them with their tasks, logs and XComs, and return how many were deleted."""
    caller.require(Role.ADMIN)
    _record_cleaning(database, caller, old, "before")
    return _delete_in_batches(database, old.pks)


def delete_old_logs(database: Database, caller: Principal, old: OldRuns) -> int:
    """Delete only the logs of those runs, and return of how many tries."""
    caller.require(Role.ADMIN)
    _record_cleaning(database, caller, old, "logs before")
    return _delete_in_batches(database, old.pks, remote_logs.delete_logs_of)


def _record_cleaning(database: Database, caller: Principal, old: OldRuns, what: str) -> None:
    """It is done first, so that a deletion that is cut short is on record too."""
    with database.connect() as db:
        detail = f"{what} {iso(old.before)}"
        target = audit.Subject(old.dag_id) if old.dag_id else "all DAGs"
        audit.record(db, caller.name, "clean", target, detail)


def _delete_in_batches(
    database: Database,
    run_pks: Sequence[int],
    delete: Callable[[sa.Connection, Sequence[int]], int] = runs.delete_ended,
) -> int:
    dag_figures.catch_up(database)
    deleted = 0
    for some in in_batches(run_pks, _RUNS_PER_BATCH):
        for batch in _split_by_size(database, some):
            with database.transaction(notify=True) as db:
                deleted += delete(db, batch)
    return deleted


def _split_by_size(database: Database, run_pks: Sequence[int]) -> Iterator[Sequence[int]]:
    with database.connect() as db:
        is_small = len(run_pks) == 1 or not instances.are_more_than(
            db, run_pks, _INSTANCES_PER_BATCH
        )
    if is_small:
        yield run_pks
    else:
        yield from _split_by_size(database, run_pks[: len(run_pks) // 2])
        yield from _split_by_size(database, run_pks[len(run_pks) // 2 :])
