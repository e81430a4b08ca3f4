"""The teams that run the cluster: those to which an admin's token belongs."""

import sqlalchemy as sa

from orchestrator.core.permissions import Role
from orchestrator.store.db.tables.access import tokens

_C = tokens.c


def includes(db: sa.Connection, team: str) -> bool:
    """An expired token counts, so that what a team's tasks do changes only by someone's act."""
    admin = sa.exists().where(_C.team == team, _C.role == Role.ADMIN, _C.revoked_at.is_(None))
    return bool(db.scalar(sa.select(admin)))
