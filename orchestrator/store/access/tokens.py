"""Access tokens. Only a hash of each is kept."""

import hashlib
import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.permissions import Grant, Principal, Role
from orchestrator.core.validation import check_name
from orchestrator.store.db.columns import NOW, current_time, upsert
from orchestrator.store.db.tables.access import tokens

_C = tokens.c


class Token(Struct, frozen=True):
    """A token as it is stored, which is without its secret."""

    id: int
    name: str
    team: str | None  # None for a shared worker's
    role: Role
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    @property
    def principal(self) -> Principal:
        return Principal(self.name, self.team or "", (Grant(self.role, self.team),), self.id)


_SELECT = sa.select(*(_C[name] for name in Token.__struct_fields__))
VALID = _SELECT.where(_C.revoked_at.is_(None), _C.expires_at.is_(None) | (_C.expires_at > NOW))
_BY_DIGEST = VALID.where(_C.digest == sa.bindparam("presented"))


def digest(secret: str) -> str:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()


def create(
    db: sa.Connection, name: str, role: Role, team: str | None, lifetime: timedelta | None
) -> str:
    """Store a new token, and return its secret. An expired one gives up its name to it."""
    secret = f"orc_{secrets.token_urlsafe(32)}"
    now = current_time(db)
    db.execute(
        sa.update(tokens)
        .where(_C.name == name, _C.revoked_at.is_(None), _C.expires_at <= now)
        .values(revoked_at=_C.expires_at)
    )
    if role is not Role.WORKER:
        team = team or name
    row = {
        "name": check_name("token name", name),
        "team": check_name("team", team) if team else None,
        "role": role,
        "digest": digest(secret),
        "expires_at": None if lifetime is None else now + lifetime,
    }
    if db.scalar(upsert(db, tokens).returning(_C.id), row) is None:
        raise Conflict(f"There is a token named {name!r} already. Revoke it, or use another name.")
    return secret


def verify(db: sa.Connection, secret: str) -> Token | None:
    """Return the token with this secret, unless it has expired or is revoked."""
    row = db.execute(_BY_DIGEST, {"presented": digest(secret)}).first()
    return Token(*row) if row else None


def by_id(db: sa.Connection, token_id: int) -> Token | None:
    """Return a token, unless it has expired or is revoked."""
    row = db.execute(VALID.where(_C.id == token_id)).first()
    return Token(*row) if row else None


def list_all(db: sa.Connection) -> list[Token]:
    return [Token(*row) for row in db.execute(_SELECT.order_by(_C.name, _C.id))]


def revoke(db: sa.Connection, name: str) -> None:
    live = sa.update(tokens).where(_C.name == name, _C.revoked_at.is_(None))
    if not db.execute(live.values(revoked_at=NOW)).rowcount:
        raise NotFound(f"There is no token {name!r} to revoke.")
