"""Which team some work belongs to, and which workers may do it, as parts of statements."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.core.permissions import Role
from orchestrator.store.db.columns import Text
from orchestrator.store.db.tables.access import tokens
from orchestrator.store.db.tables.code import bundles, dags
from orchestrator.store.db.tables.history import runs

Expression = sa.ColumnElement[Any]
# A worker's queues and team, as values or as parts of the statement.
Queues = Collection[str] | sa.Select[Any]
Team = str | Expression | None

# An expired token counts, or a team's secrets would go to shared workers on the day that it ends.
IS_TEAM_WORKER_TOKEN = (
    (tokens.c.role == Role.WORKER) & tokens.c.revoked_at.is_(None) & tokens.c.team.is_not(None)
)


def of_bundle(bundle_id: Expression) -> Expression:
    bundle = bundles.alias()
    query = sa.select(bundle.c.owner).where(bundle.c.id == bundle_id)
    return query.correlate_except(bundle).scalar_subquery()


def of_run(run_pk: Expression) -> Expression:
    run, dag, bundle = runs.alias(), dags.alias(), bundles.alias()
    query = sa.select(bundle.c.owner).where(
        run.c.id == run_pk, dag.c.dag_id == run.c.dag_id, bundle.c.id == dag.c.bundle_id
    )
    return query.correlate_except(run, dag, bundle).scalar_subquery()


def is_run_by(team: Expression, worker_team: Team) -> sa.ColumnElement[bool]:
    """Whether this team's work is for that team's workers, or with NULL for the shared ones."""
    own = sa.select(tokens.c.team).where(IS_TEAM_WORKER_TOKEN, tokens.c.team == team).limit(1)
    if not isinstance(worker_team, sa.ColumnElement):
        worker_team = sa.literal(worker_team, Text)
    return own.correlate_except(tokens).scalar_subquery().is_not_distinct_from(worker_team)
