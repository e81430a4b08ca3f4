"""The teams that run the cluster: those to which an admin's token belongs."""

import sqlalchemy as sa

from orchestrator.core.permissions import Role
from orchestrator.store.db.tables.access import tokens

_C = tokens.c


def includes(db: sa.Connection, team: str) -> bool:
    """An expired token counts, so that what a team's tasks do changes only by someone's act."""
    return bool(db.scalar(sa.select(_has_admin(team).where(_C.revoked_at.is_(None)))))


def ever_included(db: sa.Connection, team: str) -> bool:
    return bool(db.scalar(sa.select(_has_admin(team))))


def _has_admin(team: str) -> sa.Exists:
    return sa.exists().where(_C.team == team, _C.role == Role.ADMIN)
