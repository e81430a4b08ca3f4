"""People, who sign on at the identity provider: letting them in, their roles, logging them out."""

from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.config import settings
from orchestrator.core import group_roles, limits
from orchestrator.core.errors import BadInput, Forbidden, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access.audit_trail import audited, joined
from orchestrator.store.access import audit, logins, sessions
from orchestrator.store.db.database import Database
from orchestrator.store.db.tables.logins import Audience

# The provider is asked only at a login, so this is how long a removal there can go unnoticed.
LOGIN_LIFETIME = timedelta(hours=8)


class Identity(NamedTuple):
    """What the provider vouches for."""

    subject: str
    name: str
    groups: tuple[str, ...]


def role_mapping() -> tuple[group_roles.GroupRole, ...]:
    """Return the configured mapping, or raise BadInput if it is missing or malformed."""
    return _parsed(settings.OIDC_ROLES.require())


@lru_cache(maxsize=1)
def _parsed(text: str) -> tuple[group_roles.GroupRole, ...]:
    try:
        return group_roles.parse(text)
    except BadInput as error:
        raise BadInput(f"{settings.OIDC_ROLES} cannot be used. {error}") from None


def _issuer() -> str:
    return settings.OIDC_ISSUER.get().strip().rstrip("/")


def principal_of(db: sa.Connection, login_id: int) -> Principal | None:
    """Return a person with the roles that their groups give today, while their login lasts."""
    login = logins.by_id(db, login_id)
    if login is None or login.issuer != _issuer():
        return None
    person = group_roles.principal_of(login.name, login.groups, role_mapping())
    return person._replace(login_id=login_id) if person else None


def log_in(database: Database, identity: Identity, state: str, replacing: str) -> str:
    """Return the secret of a new browser session, or raise Forbidden. A `state` serves once."""
    name = group_roles.PERSON_PREFIX + identity.name[: limits.ID_LENGTH]
    subject = f"subject {identity.subject[: limits.ID_LENGTH]}"
    with database.transaction() as db:
        login_id = logins.create(db, state, _issuer(), name, identity.groups, LOGIN_LIFETIME)
        if login_id is None:
            raise Forbidden("That login has been used already. Log in again.")
        sessions.end(db, replacing)
        if person := principal_of(db, login_id):
            detail = f"by single sign-on, as {group_roles.describe(person.grants)}; {subject}"
            audit.record(db, name, "log in", Audience.PAGES, detail)
            session = sessions.Session(None, login_id, Audience.PAGES)
            return sessions.create(db, session, LOGIN_LIFETIME)
        groups = joined(identity.groups) or "none"
        detail = f"no mapped group; {subject}; groups: {groups}"
        audit.record(db, name, "login refused", Audience.PAGES, detail)
    raise Forbidden(
        f"The provider knows you as {identity.name}, but none of your groups has a role on this "
        f"cluster. Ask one of its admins for access. Groups that the provider named: {groups}."
    )


def log_out(database: Database, caller: Principal, name: str) -> None:
    """End all sessions of a person at once, so that the provider has to vouch for them again."""
    caller.require(Role.ADMIN)
    name = group_roles.PERSON_PREFIX + name.removeprefix(group_roles.PERSON_PREFIX)
    with audited(database, caller, "log out", name) as db:
        if not logins.end_sessions_of(db, name):
            raise NotFound(f"{name!r} is not logged in. `orchestrator audit` shows who has been.")
