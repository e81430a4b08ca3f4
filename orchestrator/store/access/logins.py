"""People's sign-ons at the identity provider, on which their sessions rest."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.access import tokens
from orchestrator.store.db.columns import NOW, current_time, upsert
from orchestrator.store.db.tables.logins import logins, sessions

_C = logins.c


class Login(NamedTuple):
    """What the provider said of a person, and until when we believe it."""

    issuer: str
    name: str
    groups: frozenset[str]
    expires_at: datetime


def create(
    db: sa.Connection,
    state: str,
    issuer: str,
    name: str,
    groups: Sequence[str],
    lifetime: timedelta,
) -> int | None:
    """Store a login and return its id, or None if one with this `state` has been stored before."""
    now = current_time(db)
    db.execute(sa.delete(logins).where(_C.expires_at <= now))
    row = {
        "state_digest": tokens.digest(state),
        "issuer": issuer,
        "name": name,
        "groups": json.dumps(groups),
        "expires_at": now + lifetime,
    }
    login_id: int | None = db.scalar(upsert(db, logins).returning(_C.id), row)
    return login_id


def by_id(db: sa.Connection, login_id: int) -> Login | None:
    """Return a login, unless it has expired."""
    row = db.execute(sa.select(logins).where(_C.id == login_id, _C.expires_at > NOW)).first()
    if row is None:
        return None
    return Login(row.issuer, row.name, frozenset(json.loads(row.groups)), row.expires_at)


def end_sessions_of(db: sa.Connection, name: str) -> bool:
    """End every session and link of a person. Returns whether they had any."""
    theirs = sa.select(_C.id).where(
        sa.func.lower(_C.name) == sa.func.lower(name), _C.expires_at > NOW
    )
    return bool(db.execute(sa.delete(sessions).where(sessions.c.login_id.in_(theirs))).rowcount)
