"""Access tokens. Only a hash of each is kept."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.errors import Conflict, NotFound, did_you_mean
from orchestrator.core.listing import Listed, Page
from orchestrator.core.permissions import Grant, Principal, Role
from orchestrator.core.validation import check_name
from orchestrator.store.db.columns import NOW, Text, current_time, upsert
from orchestrator.store.db.listing import page_of, with_words
from orchestrator.store.db.tables.access import tokens
from orchestrator.store.db.tables.coordination import workers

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
    grants: tuple[Grant, ...] = ()  # besides its role in its team

    @property
    def principal(self) -> Principal:
        # An admin's team is only the one that they submit for by default.
        own = Grant(self.role, None if self.role is Role.ADMIN else self.team)
        return Principal(self.name, self.team or "", (own, *self.grants), self.id)


_SELECT = sa.select(*(_C[name] for name in Token.__struct_fields__))
VALID = _SELECT.where(_C.revoked_at.is_(None), _C.expires_at.is_(None) | (_C.expires_at > NOW))
_BY_DIGEST = VALID.where(_C.digest == sa.bindparam("presented"))


def digest(secret: str) -> str:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()


def create(
    db: sa.Connection,
    name: str,
    role: Role,
    team: str | None,
    lifetime: timedelta | None,
    secret: str = "",
) -> str:
    """Store a new token, and return its secret. An expired one gives up its name to it."""
    secret = secret or f"orc_{secrets.token_urlsafe(32)}"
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


def find(db: sa.Connection, secret: str) -> Token | None:
    """Return the token with this secret, even if it has expired or is revoked."""
    row = db.execute(_SELECT.where(_C.digest == digest(secret))).first()
    return Token(*row) if row else None


def by_id(db: sa.Connection, token_id: int) -> Token | None:
    """Return a token, unless it has expired or is revoked."""
    row = db.execute(VALID.where(_C.id == token_id)).first()
    return Token(*row) if row else None


def list_all(db: sa.Connection) -> list[Token]:
    return [Token(*row) for row in db.execute(_SELECT.order_by(_C.name, _C.id))]


def list_valid(db: sa.Connection) -> list[Token]:
    return [Token(*row) for row in db.execute(VALID)]


def search(db: sa.Connection, words: str, page: Page) -> Listed[Token]:
    """List the tokens with these words in their name, team or role. The revoked come last."""
    query = _SELECT.where(with_words(words, _C.name, _C.team, sa.cast(_C.role, Text)))
    rows, total = page_of(db, query.order_by(_C.revoked_at.is_not(None), _C.name, _C.id), page)
    return Listed([Token(*row) for row in rows], total)


def names_of_workers(db: sa.Connection) -> defaultdict[int, list[str]]:
    """The workers that are running, by the id of their token."""
    names = defaultdict(list)
    query = sa.select(workers.c.token_id, workers.c.name).order_by(workers.c.name)
    for token_id, name in db.execute(query):
        names[token_id].append(name)
    return names


def lock(db: sa.Connection, name: str) -> Token:
    """Read a valid token, and keep others from changing its grants until the transaction ends."""
    if row := db.execute(VALID.where(_C.name == name).with_for_update(key_share=True)).first():
        return Token(*row)
    hint = did_you_mean(name, db.scalars(VALID.with_only_columns(_C.name)))
    raise NotFound(f"There is no token {name!r}, or it has expired or is revoked.{hint}")


def set_grants(db: sa.Connection, token_id: int, grants: Iterable[Grant]) -> None:
    in_order = tuple(sorted(grants, key=lambda grant: grant.team or ""))
    db.execute(sa.update(tokens).where(_C.id == token_id).values(grants=in_order))


def revoke(db: sa.Connection, name: str) -> Role:
    """Revoke a token, and return the role that it had."""
    live = sa.update(tokens).where(_C.name == name, _C.revoked_at.is_(None))
    role: Role | None = db.scalar(live.values(revoked_at=NOW).returning(_C.role))
    if role is None:
        raise NotFound(f"There is no token {name!r} to revoke.")
    return role
