"""Reading bundles: their versions, how a submission went, and what does not load."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import how_to_choose
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.states import VersionState
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.bundles.records import Version
from orchestrator.store.cluster import workers
from orchestrator.store.db.columns import current_time

_NEVER_LOADED_SHOWN_FOR = timedelta(days=1)


class Progress(NamedTuple):
    """How far a submission has come."""

    version: Version
    warnings: list[LoadWarning]  # those of its load, and one for each schedule that is stalled
    workers: int  # that could load it


class BundleSummary(NamedTuple):
    """A bundle, with the number of its current version and the DAGs in that."""

    team: str
    name: str
    version: int
    dag_ids: list[str]


def get_progress(cluster: Cluster, caller: Principal, version_id: int) -> Progress:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        able = workers.list_not_draining(db)
        version = bundles.version(db, version_id)
        warnings = list(version.result.warnings)
        if version.state in (VersionState.ACCEPTED, VersionState.UNCHANGED):
            warnings += _stalled_schedules(db, version.bundle_id)
    return Progress(version, warnings, len(able))


def _stalled_schedules(db: sa.Connection, bundle_id: int) -> Iterator[LoadWarning]:
    for dag in dags.list_all(db, bundle_id):
        if dag.present and dag.is_stalled:
            message = how_to_choose(dag.dag_id, dag.summary.file)
            yield LoadWarning("choose-airflow", message, dag.summary.file, None, dag.dag_id)


def list_bundles(
    cluster: Cluster, caller: Principal, *, limit: int, offset: int
) -> list[BundleSummary]:
    """List the bundles that have had a version accepted."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        in_use = [(bundle, pk) for bundle in bundles.list_all(db) if (pk := bundle.version_id)]
        return [
            BundleSummary(
                bundle.owner,
                bundle.name,
                bundles.version(db, version_id).number,
                [dag.dag_id for dag in dags.list_all(db, bundle.id) if dag.present],
            )
            for bundle, version_id in in_use[offset : offset + limit]
        ]


def list_versions(cluster: Cluster, caller: Principal, dag_id: str) -> list[Version]:
    """List every submission of the DAG's bundle, newest first."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return bundles.history(db, dags.get(db, dag_id).bundle_id)


def list_refused(cluster: Cluster, caller: Principal) -> list[Version]:
    """List each bundle's last submission, where that did not load.

    A bundle that has never loaded is listed only for a day: it may be a slip, such as the wrong
    folder, that nobody will mend.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        in_use = {bundle.id for bundle in bundles.list_all(db) if bundle.version_id}
        lately = current_time(db) - _NEVER_LOADED_SHOWN_FOR
        refused = sorted(bundles.refused_versions(db), key=lambda version: version.id)
    return [v for v in refused if v.bundle_id in in_use or v.submitted_at > lately]
