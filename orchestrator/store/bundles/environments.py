"""The Python environments that workers build for bundles."""

import sqlalchemy as sa

from orchestrator.protocol.cluster.background_jobs import Environment
from orchestrator.store.db.tables.code import bundles, dag_versions, versions


def with_locks(db: sa.Connection, team: str | None) -> list[tuple[Environment, str]]:
    """List a team's, or with None everyone's, each with its resolved requirements, newest first."""
    any_dag = sa.select(sa.func.min(dag_versions.c.id))
    any_dag = any_dag.where(dag_versions.c.version_id == versions.c.id)
    query = sa.select(bundles.c.owner, bundles.c.name, any_dag.scalar_subquery(), versions.c.lock)
    query = query.join_from(bundles, versions, versions.c.id == bundles.c.version_id)
    query = query.where(
        versions.c.lock != "", sa.true() if team is None else bundles.c.owner == team
    )
    return [
        (Environment(owner, f"{owner}/{name}", dag_version_id), lock)
        for owner, name, dag_version_id, lock in db.execute(query.order_by(versions.c.id.desc()))
        if dag_version_id is not None
    ]
