"""Finding out who is asking, from a token, a browser's session or a login link.

Each `identify_*` function returns None if the secret is unknown, expired or revoked.
"""

from datetime import timedelta

from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal
from orchestrator.store.access import sessions, tokens
from orchestrator.store.db.database import Database

SESSION_LIFETIME = timedelta(days=7)
# A link stays behind in terminals and in the browser's history, so it must soon be worthless.
LINK_LIFETIME = timedelta(minutes=15)


def identify_by_token(database: Database, secret: str) -> Principal | None:
    with database.connect() as db:
        return _principal(tokens.verify(db, secret))


def identify_by_session(database: Database, secret: str) -> Principal | None:
    with database.connect() as db:
        return _principal(sessions.verify(db, secret))


def identify_by_link(database: Database, ticket: str) -> Principal | None:
    """Use up a login link, and return who made it."""
    with database.connect() as db:
        return _principal(sessions.use_link(db, ticket))


def _principal(token: tokens.Token | None) -> Principal | None:
    return token.principal if token else None


def create_link(database: Database, caller: Principal) -> str:
    """Return a ticket that logs one browser in as the caller."""
    with database.connect() as db:
        return sessions.create(db, _token_id(caller), LINK_LIFETIME, is_link=True)


def start_session(database: Database, caller: Principal, replacing: str) -> str:
    """Return a new session's secret. The one it replaces ends, as nobody could log out of it."""
    with database.connect() as db:
        sessions.end(db, replacing)
        return sessions.create(db, _token_id(caller), SESSION_LIFETIME)


def end_session(database: Database, secret: str) -> None:
    with database.connect() as db:
        sessions.end(db, secret)


def _token_id(caller: Principal) -> int:
    if caller.token_id is None:
        raise Forbidden("Only a token can log in.")
    return caller.token_id
