"""Creating, listing and revoking tokens."""

from datetime import timedelta

from typing_extensions import TypedDict

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.services.access.audit_trail import audited
from orchestrator.store.access import tokens
from orchestrator.store.db.database import Database

DEFAULT_LIFETIME = timedelta(days=365)


class TokenView(TypedDict):
    name: str
    team: str | None
    role: Role
    created_at: str
    expires_at: str | None
    revoked_at: str | None


def create(
    database: Database,
    caller: Principal,
    name: str,
    role: Role,
    team: str | None,
    lifetime: timedelta | None,
) -> str:
    """Create a token and return its secret, which is not stored. Its team defaults to its name."""
    caller.require(Role.ADMIN)
    with audited(database, caller, "create token", name, role) as db:
        return tokens.create(db, name, role, team, lifetime)


def list_all(database: Database, caller: Principal) -> list[TokenView]:
    """List every token, also those that have expired or are revoked."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return [
            {
                "name": token.name,
                "team": token.team,
                "role": token.role,
                "created_at": iso(token.created_at),
                "expires_at": iso(token.expires_at),
                "revoked_at": iso(token.revoked_at),
            }
            for token in tokens.list_all(db)
        ]


def revoke(database: Database, caller: Principal, name: str) -> None:
    """Revoke a token, and with it the sessions that it has started."""
    caller.require(Role.ADMIN)
    with audited(database, caller, "revoke token", name) as db:
        tokens.revoke(db, name)
