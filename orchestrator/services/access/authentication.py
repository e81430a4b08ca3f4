"""Finding out who is asking, from a bearer's secret, a browser's session or a login link.

Each `identify_*` function returns None if the secret is unknown, expired or revoked.
"""

from datetime import timedelta

import sqlalchemy as sa

from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import people
from orchestrator.store.access import audit, sessions, tokens
from orchestrator.store.db.database import Database
from orchestrator.store.db.tables.logins import Audience

# A session also ends with the token or the person's login that it rests on.
SESSION_LIFETIME = timedelta(days=7)
# A link stays behind in terminals and in the browser's history, so it must soon be worthless.
LINK_LIFETIME = timedelta(minutes=15)


def identify_by_token(database: Database, secret: str) -> Principal | None:
    """Identify the bearer of a token, or of what `orchestrator login` has saved."""
    with database.connect() as db:
        if secret.startswith(sessions.COMMANDS_PREFIX):
            return owner_of(db, sessions.verify(db, secret, Audience.COMMANDS))
        token = tokens.verify(db, secret)
        return token.principal if token else None


def identify_by_session(database: Database, secret: str) -> Principal | None:
    with database.connect() as db:
        return owner_of(db, sessions.verify(db, secret, Audience.PAGES))


def identify_by_link(database: Database, ticket: str) -> Principal | None:
    """Use up a login link, and return who made it."""
    with database.connect() as db:
        return owner_of(db, sessions.use_link(db, ticket))


def owner_of(db: sa.Connection, session: sessions.Session | None) -> Principal | None:
    """Return the token or person behind a session, with the rights that they have now."""
    if session and session.login_id is not None:
        return people.principal_of(db, session.login_id)
    if session and session.token_id is not None and (token := tokens.by_id(db, session.token_id)):
        return token.principal
    return None


def create_link(database: Database, caller: Principal) -> str:
    """Return a ticket that logs one browser in as the caller."""
    with database.connect() as db:
        return sessions.create_link(db, _browser_session(caller), LINK_LIFETIME)


def start_session(database: Database, caller: Principal, replacing: str, means: str) -> str:
    """Return a new session's secret. The one it replaces ends, as nobody could log out of it.

    `means` tells the audit trail what the caller has shown, such as "a link".
    """
    if caller.role is Role.WORKER:
        with database.connect() as db:
            audit.record(db, caller.name, "login refused", Audience.PAGES, "a worker's token")
    session = _browser_session(caller)
    with database.transaction() as db:
        sessions.end(db, replacing)
        audit.record(db, caller.name, "log in", Audience.PAGES, f"with {means}")
        return sessions.create(db, session, SESSION_LIFETIME)


def end_session(database: Database, secret: str) -> None:
    with database.connect() as db:
        sessions.end(db, secret)


def _browser_session(caller: Principal) -> sessions.Session:
    caller.require(Role.VIEWER)
    if caller.token_id is None and caller.login_id is None:
        raise Forbidden("Only a token or a person can log in.")
    return sessions.Session(caller.token_id, caller.login_id, Audience.PAGES)
