"""Handing a browser's login over to the command line or to Flower, and admitting it to Flower.

As in PKCE, the receiver makes up a verifier and sends its hash, the challenge, by way of the
browser. The browser gets a code, which buys a session only together with the verifier.
"""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.broker import flower_notes
from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import authentication
from orchestrator.services.context import Cluster
from orchestrator.store.access import audit, logins, sessions, tokens
from orchestrator.store.db.database import Database
from orchestrator.store.db.tables.logins import Audience
from orchestrator.store.runs import messages

CODE_LIFETIME = timedelta(minutes=5)
_TERMINATES = re.compile(r"POST .*/api/task/revoke/([^/?]+)\?terminate=true")


class Handover(NamedTuple):
    """A new session."""

    secret: str
    owner: Principal
    expires_at: datetime | None  # known for a person


def code_for_commands(database: Database, owner: Principal, challenge: str) -> str:
    """Return a code for `orchestrator login`. Its session outlives a logout of the browser."""
    require_person(owner)
    with database.connect() as db:
        session = sessions.Session(None, owner.login_id, Audience.COMMANDS)
        return sessions.create_link(db, session, CODE_LIFETIME, challenge)


def require_person(owner: Principal) -> None:
    # Or a stolen cookie could be turned into what works like the token itself.
    if owner.login_id is None:
        raise Forbidden(
            "This browser is logged in with a token. Open the link of `orchestrator login` again."
        )


def code_for_flower(database: Database, owner: Principal, browser: str, challenge: str) -> str:
    """Return a code for Flower. Its session ends with the one whose secret is `browser`."""
    _require_flower_role(owner)
    parent = tokens.digest(browser)
    with database.connect() as db:
        session = sessions.Session(owner.token_id, owner.login_id, Audience.FLOWER, parent)
        return sessions.create_link(db, session, CODE_LIFETIME, challenge)


def redeem(database: Database, code: str, verifier: str) -> Handover:
    """Trade a code for its session, once, or raise Forbidden."""
    with database.transaction() as db:
        session = sessions.use_link(db, code, tokens.digest(verifier))
        if session is None or (owner := authentication.owner_of(db, session)) is None:
            raise Forbidden("That code is wrong, has expired or has been used.")
        audit.record(db, owner.name, "log in", session.audience, "from a browser's login")
        login = logins.by_id(db, session.login_id) if session.login_id else None
        secret = sessions.create(db, session, authentication.SESSION_LIFETIME)
        return Handover(secret, owner, login.expires_at if login else None)


def admit_to_flower(database: Database, secret: str, action: str | None) -> Principal | None:
    """Return who has this token or Flower session, or raise Forbidden if Flower is not for them.

    An `action` is a request that changes something, and goes into the audit trail.
    """
    with database.connect() as db:
        owner = authentication.owner_of(db, sessions.verify(db, secret, Audience.FLOWER))
    if (owner := owner or authentication.identify_by_token(database, secret)) is None:
        return None
    _require_flower_role(owner)
    if action:
        with database.connect() as db:
            _record_use(db, owner.name, action)
    return owner


def record_flower_note(cluster: Cluster, key: str) -> None:
    """Audit what someone has asked of Flower with one of its own passwords."""
    user, action = flower_notes.take(cluster.broker_url, key)
    with cluster.database.connect() as db:
        _record_use(db, f"flower:{user}", action)


def _record_use(db: sa.Connection, actor: str, action: str) -> None:
    """Flower knows an attempt by its message's id, which tells a reader nothing."""
    message = _TERMINATES.fullmatch(action)
    if message and (task := messages.running_task(db, message[1])):
        detail = f"{task.name}, try {task.tries}, in Flower"
        audit.record(db, actor, "terminate", audit.Subject(task.dag_id, task.run_id), detail)
    else:
        audit.record(db, actor, "use flower", Audience.FLOWER, action)


def _require_flower_role(owner: Principal) -> None:
    if not owner.has_role(Role.ADMIN):
        raise Forbidden(
            "Flower shows every team's tasks and can stop workers, so it needs the role admin; "
            f"{owner.name!r} has {owner.role}."
        )
