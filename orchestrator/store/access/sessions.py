"""Sessions, and the links that start them. Only a hash of each secret is kept."""

import secrets
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.access import tokens
from orchestrator.store.db.columns import NOW, current_time
from orchestrator.store.db.tables.logins import Audience, sessions

# As tokens begin with `orc_`, a bearer's secret tells where to look for it.
COMMANDS_PREFIX = "orp_"

_C = sessions.c
_LIVE = (_C.digest == sa.bindparam("presented")) & (_C.expires_at > NOW)


class Session(NamedTuple):
    """Whose a session or a link is, a token's or a person's, and what it opens."""

    token_id: int | None
    login_id: int | None
    audience: Audience
    parent: str | None = None  # the digest of a session with which this one ends


_FIELDS = [_C[name] for name in Session._fields]
_BY_SECRET = sa.select(*_FIELDS).where(_LIVE, ~_C.is_link, _C.audience == sa.bindparam("opens"))


def create(db: sa.Connection, session: Session, lifetime: timedelta) -> str:
    """Store a session, and return its secret."""
    prefix = COMMANDS_PREFIX if session.audience is Audience.COMMANDS else ""
    return _insert(db, prefix, lifetime, is_link=False, **session._asdict())


def create_link(
    db: sa.Connection, session: Session, lifetime: timedelta, challenge: str | None = None
) -> str:
    """Store a link that can be traded for this session, and return its secret."""
    return _insert(db, "", lifetime, is_link=True, challenge=challenge, **session._asdict())


def _insert(db: sa.Connection, prefix: str, lifetime: timedelta, **row: object) -> str:
    secret, now = prefix + secrets.token_urlsafe(32), current_time(db)
    db.execute(sa.delete(sessions).where(_C.expires_at <= now))
    row |= {"digest": tokens.digest(secret), "expires_at": now + lifetime}
    db.execute(sa.insert(sessions), row)
    return secret


def verify(db: sa.Connection, secret: str, audience: Audience) -> Session | None:
    """Return the session with this secret, if it is for this audience and has not expired."""
    row = db.execute(_BY_SECRET, {"presented": tokens.digest(secret), "opens": audience}).first()
    return Session(*row) if row else None


def use_link(db: sa.Connection, secret: str, challenge: str | None = None) -> Session | None:
    """Use up a link that was made with this challenge. Of several callers only one gets it."""
    used = sa.delete(sessions).where(_LIVE, _C.is_link, _C.challenge == challenge)
    row = db.execute(used.returning(*_FIELDS), {"presented": tokens.digest(secret)}).first()
    return Session(*row) if row else None


def end(db: sa.Connection, secret: str) -> None:
    db.execute(sa.delete(sessions).where(_C.digest == tokens.digest(secret)))
