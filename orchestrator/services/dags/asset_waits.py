"""What a DAG that is scheduled on assets has got, and what it still lacks."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.asset_progress import Term, progress
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import assets


class Wait(NamedTuple):
    """A DAG, and how far its newest condition is met."""

    dag: Dag
    condition: Term


def get_wait(cluster: Cluster, caller: Principal, dag_id: str) -> Wait | None:
    """None if no asset starts the DAG."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return wait_of(cluster, db, dag_access.require(db, caller, Right.READ, dag_id))


def wait_of(cluster: Cluster, db: sa.Connection, dag: Dag) -> Wait | None:
    spec = cluster.graphs.get(db, dag.dag_version_id).spec
    if not dag.present or spec.schedule.assets is None:
        return None
    names = {asset.uri: asset.name for asset in spec.assets}
    return Wait(dag, progress(spec.schedule.assets, assets.waiting_since(db, dag.dag_id), names))
