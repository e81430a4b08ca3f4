"""Asking the workers to load a bundle: a new version, the current one again, or some of its files.

A reload loads the current version again: all of it, or the files whose Variables have changed. A
refresh loads the files that read something outside the bundle.

Each function adds a job in the caller's transaction; the caller wakes the workers after the commit.
"""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from orchestrator.core.errors import Conflict
from orchestrator.protocol.cluster.background_jobs import LoadVersion, Refresh
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.store.bundles import bundles, dags, refreshes
from orchestrator.store.bundles.records import Dag, Version
from orchestrator.store.cluster import jobs
from orchestrator.store.db import locks
from orchestrator.store.secrets import variables

_VARIABLES = "variables that bundles read"


def submit(
    db: sa.Connection,
    bundle_id: int,
    code: BundleCode,
    actor: str,
    *,
    reload_of: int | None = None,
    rollback_to: int | None = None,
    upgrade: bool = False,
    keep_going: bool = False,
) -> int:
    """Add a version with a job to load it, and return the version's id."""
    version_id = bundles.add_version(
        db, bundle_id, code, actor, reload_of, rollback_to=rollback_to, upgrade=upgrade
    )
    jobs.add(db, LoadVersion(version_id, keep_going))
    return version_id


def reload(db: sa.Connection, bundle_id: int, actor: str) -> int:
    """Have the current version loaded again, and return the id of the version that this adds."""
    bundle = bundles.lock(db, bundle_id)
    if bundle.version_id is None:
        raise Conflict(f"The bundle {bundle.name!r} has not been submitted yet.")
    code = bundles.version(db, bundle.version_id).code
    return submit(db, bundle_id, code, actor, reload_of=bundle.version_id)


def reload_for_variables(db: sa.Connection, version: Version, of: int, actor: str) -> None:
    """Have those files of a version loaded again that would now get other Variables."""
    version_id = bundles.add_version(db, version.bundle_id, version.code, actor, of)
    jobs.add(db, LoadVersion(version_id, for_variables=True))


def hold_variables(db: sa.Connection) -> None:
    """Let no change of a Variable commit before this transaction, which should end soon.

    So each change is either seen by it, or sees which Variables it has recorded as read.
    """
    locks.take_turns(db, _VARIABLES)


def reload_readers(db: sa.Connection, keys: Collection[str], *, team: str | None = None) -> None:
    """Reload every bundle whose current version read one of these Variables of a team.

    With no team they are the cluster's, which a team that has its own does not see.
    """
    while True:
        with db.begin_nested() as attempt:
            locks.share(db, _VARIABLES)
            readers = _readers(db, keys, team)
            if (
                busy := next((b for b in readers if not bundles.lock_if_free(db, b)), None)
            ) is None:
                break
            attempt.rollback()  # frees the locks: who holds that bundle may be waiting for them
        with db.begin_nested() as wait:
            bundles.lock(db, busy)
            wait.rollback()
    for bundle_id, key in readers.items():
        version = bundles.current_version(db, bundle_id)
        if version and not _has_waiting_reload(db, version):
            reload_for_variables(db, version, version.id, f"a change of the Variable {key}")


def _readers(db: sa.Connection, keys: Collection[str], team: str | None) -> dict[int, str]:
    """The ids of the bundles that read any of these Variables, each with one of the keys."""
    readers = [each for each in bundles.variable_readers(db) if team in (None, each[1])]
    stored = variables.summaries(db, keys) if readers and team is None else ()
    own = {(variable.team, variable.key) for variable in stored}
    return {
        bundle_id: min(changed)
        for bundle_id, owner, read in readers
        if (changed := [key for key in read.intersection(keys) if (owner, key) not in own])
    }


def _has_waiting_reload(db: sa.Connection, version: Version) -> bool:
    """Whether a reload has yet to begin. It will read the new value, so no other is needed."""
    newest = bundles.newest_reload(db, version)
    return newest is not None and any(
        jobs.lock_if_unclaimed(db, LoadVersion(newest, for_variables=is_partial))
        for is_partial in (True, False)
    )


def refresh_due_bundles(db: sa.Connection, now: datetime) -> bool:
    """Ask for the periodic refreshes that are due, one for each queue. True if there are any."""
    due = refreshes.take_due(db, now)
    for bundle_id in due:
        parts = {(d.summary.queue, d.kept_in) for d in dags.list_all(db, bundle_id) if d.present}
        for queue, kept_in in sorted(parts or {(None, None)}, key=str):
            _add_unless_waiting(db, Refresh(bundle_id, queue, periodic=True, kept_in=kept_in))
    return bool(due)


def refresh_for_runs(db: sa.Connection, dag_id: str, has_new_runs: bool) -> bool:
    """Ask for a load that begins after the DAG's runs began to wait. True if it added a job."""
    dag = dags.get(db, dag_id)
    job = Refresh(dag.bundle_id, dag.summary.queue, kept_in=dag.kept_in)
    return (has_new_runs or not jobs.exists(db, job)) and _add_unless_waiting(db, job)


def refresh_dag(db: sa.Connection, dag: Dag) -> Refresh:
    """Ask for a refresh of one DAG's file. It is done when the returned job no longer exists."""
    job = Refresh(dag.bundle_id, dag.summary.queue, dag_id=dag.dag_id, kept_in=dag.kept_in)
    _add_unless_waiting(db, job)
    return job


def _add_unless_waiting(db: sa.Connection, job: Refresh) -> bool:
    """Add the job unless the same one has yet to begin, so that all who ask share one load."""
    if is_new := not jobs.lock_if_unclaimed(db, job):
        jobs.add(db, job)
    return is_new
