"""Logins of browsers, and the links that start them. Only a hash of each secret is kept."""

import secrets
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.store.access import tokens
from orchestrator.store.db.columns import NOW, current_time
from orchestrator.store.db.tables.logins import sessions

_C = sessions.c
_LIVE = (_C.digest == sa.bindparam("presented")) & (_C.expires_at > NOW)
_TOKEN_OF_SESSION = tokens.VALID.join(sessions).where(_LIVE, ~_C.is_link)


def create(db: sa.Connection, token_id: int, lifetime: timedelta, *, is_link: bool = False) -> str:
    """Store a session or a link, and return its secret, which is no bearer token."""
    secret, now = secrets.token_urlsafe(32), current_time(db)
    db.execute(sa.delete(sessions).where(_C.expires_at <= now))
    row = {
        "digest": tokens.digest(secret),
        "token_id": token_id,
        "is_link": is_link,
        "expires_at": now + lifetime,
    }
    db.execute(sa.insert(sessions), row)
    return secret


def verify(db: sa.Connection, secret: str) -> tokens.Token | None:
    """Return the token that started this session, while both it and the session last."""
    row = db.execute(_TOKEN_OF_SESSION, {"presented": tokens.digest(secret)}).first()
    return tokens.Token(*row) if row else None


def use_link(db: sa.Connection, secret: str) -> tokens.Token | None:
    """Use up a link, and return the token that made it. Of several callers only one gets it."""
    used = sa.delete(sessions).where(_LIVE, _C.is_link).returning(_C.token_id)
    token_id = db.scalar(used, {"presented": tokens.digest(secret)})
    return None if token_id is None else tokens.by_id(db, token_id)


def end(db: sa.Connection, secret: str) -> None:
    db.execute(sa.delete(sessions).where(_C.digest == tokens.digest(secret)))
