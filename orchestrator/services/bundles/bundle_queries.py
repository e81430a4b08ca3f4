"""Reading bundles: their versions, how a submission went, and what does not load."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import how_to_choose
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import VersionState
from orchestrator.process import shelf_life
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import version_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, dag_versions, dags
from orchestrator.store.bundles.records import Version
from orchestrator.store.cluster import placements, workers
from orchestrator.store.db.columns import current_time

_NEVER_LOADED_SHOWN_FOR = timedelta(days=1)


class Progress(NamedTuple):
    """How far a submission has come."""

    version: Version
    warnings: list[LoadWarning]  # those of its load, and one for each schedule that is stalled
    workers: int  # that could load it
    worker_team: str | None  # set if only that team's own workers could


class BundleSummary(NamedTuple):
    """A bundle, with the number of its current version and the DAGs in that."""

    team: str
    name: str
    version: int
    dag_ids: list[str]


def get_progress(cluster: Cluster, caller: Principal, version_id: int) -> Progress:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        (version,) = version_access.shown(db, caller, [bundles.version(db, version_id)])
        able = workers.list_not_draining(db, team := placements.worker_team(db, version.team))
        warnings = list(version.result.warnings)
        if version.state in (VersionState.ACCEPTED, VersionState.UNCHANGED):
            warnings += _stalled_schedules(db, caller, version.bundle_id)
    return Progress(version, warnings, len(able), team)


def _stalled_schedules(
    db: sa.Connection, caller: Principal, bundle_id: int
) -> Iterator[LoadWarning]:
    for dag in dags.list_all(db, bundle_id):
        if dag.present and dag.is_stalled and caller.may_on(Right.READ, dag):
            message = how_to_choose(dag.dag_id, dag.summary.file)
            yield LoadWarning("choose-airflow", message, dag.summary.file, None, dag.dag_id)


def list_bundles(
    cluster: Cluster, caller: Principal, *, limit: int, offset: int
) -> list[BundleSummary]:
    """List the bundles that have had a version accepted, but not those of hidden DAGs alone."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        in_use, every_dag = bundles.list_in_use(db), dags.list_all(db)
    readable, with_hidden = defaultdict(list), set()
    for dag in every_dag:
        if not caller.may_on(Right.READ, dag):
            with_hidden.add(dag.bundle_id)
        elif dag.present:
            readable[dag.bundle_id].append(dag.dag_id)
    found = [
        BundleSummary(bundle.owner, bundle.name, number, readable[bundle.id])
        for bundle, number in in_use
        if readable[bundle.id] or bundle.id not in with_hidden
    ]
    return found[offset : offset + limit]


def list_versions(
    cluster: Cluster, caller: Principal, dag_id: str, *, whole_bundle: bool
) -> list[Version]:
    """List the submissions of the DAG's bundle, newest first: all, or those that concern it."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.READ, dag_id)
        others = set() if whole_bundle else dag_versions.carried_over(db, dag_id)
        return version_access.shown(db, caller, bundles.history(db, dag.bundle_id, others))


def list_failing(cluster: Cluster, caller: Principal) -> list[Version]:
    """List each bundle's last submission, where not all of that loaded and it hides no DAG.

    A bundle that has never loaded is listed only for a day: it may be a slip, such as the wrong
    folder, that nobody will mend.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        in_use = {bundle.id for bundle in bundles.list_all(db) if bundle.version_id}
        lately = current_time(db, good_for=shelf_life.UNLIMITED) - _NEVER_LOADED_SHOWN_FOR
        access = version_access.VersionAccess(db, caller)
        refused = sorted(
            filter(access.sees_all_of, bundles.failing_versions(db)), key=lambda v: v.id
        )
    return [
        v for v in refused if v.bundle_id in in_use or shelf_life.is_after(v.submitted_at, lately)
    ]
