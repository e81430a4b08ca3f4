"""Variables, encrypted. A `team` of None stands for the whole cluster."""

import secrets
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.errors import NotFound, TooLarge
from orchestrator.core.listing import Listed, Page
from orchestrator.core.validation import check_key
from orchestrator.store.db import direct
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.listing import page_of, with_words
from orchestrator.store.db.tables.configuration import (
    CLUSTER_WIDE,
    owned_by,
    resolving,
    seen_by,
    variables,
)
from orchestrator.store.secrets.cipher import Cipher

_C = variables.c
_ALL = sa.select(variables).order_by(_C.key, _C.team)
_RESOLVE = resolving(_C.key)


class Variable(NamedTuple):
    """A Variable, decrypted."""

    key: str
    value: str
    description: str | None
    revision: str  # changes with the value, and tells nothing about it
    team: str | None
    created_at: datetime


class VariableSummary(NamedTuple):
    """A Variable without its value."""

    key: str
    description: str | None
    team: str | None


def _open(cipher: Cipher, row: Any) -> Variable:
    value = cipher.open(row.sealed, f"The Variable {row.key!r}")
    return Variable(row.key, value, row.description, row.revision, row.team or None, row.created_at)


def _is(key: str, team: str | None) -> sa.ColumnElement[bool]:
    return (_C.key == key) & owned_by(variables, team)


def get(db: sa.Connection, cipher: Cipher, key: str, *, team: str | None = None) -> Variable | None:
    """Read and decrypt the Variable of exactly this team, or return None."""
    row = db.execute(_ALL.where(_is(key, team))).first()
    return _open(cipher, row) if row else None


def resolve(db: sa.Connection, cipher: Cipher, key: str, team: str | None) -> Variable | None:
    """Read the Variable that a team's code gets: its own, or else the cluster's."""
    row = direct.first(db, _RESOLVE, {"name": key, "owner": team})
    return _open(cipher, row) if row else None


def list_all(db: sa.Connection, cipher: Cipher, *, team: str | None = None) -> list[Variable]:
    return [_open(cipher, row) for row in db.execute(_ALL.where(owned_by(variables, team)))]


def summaries(db: sa.Connection, keys: Collection[str] | None = None) -> list[VariableSummary]:
    """List the Variables of the cluster and of every team: all, or those with these keys."""
    query = _ALL.with_only_columns(_C.key, _C.description, _C.team)
    rows = db.execute(query if keys is None else query.where(_C.key.in_(keys)))
    return [VariableSummary(key, description, team or None) for key, description, team in rows]


def owners(db: sa.Connection) -> list[str | None]:
    return [team or None for team in db.scalars(sa.select(_C.team).distinct())]


def search(
    db: sa.Connection, teams: Iterable[str | None], part_of_key: str, words: str, page: Page
) -> Listed[VariableSummary]:
    """List these owners' Variables that have the words in their key, description or team."""
    query = _ALL.with_only_columns(_C.key, _C.description, _C.team).where(
        _C.team.in_([team or CLUSTER_WIDE for team in teams]),
        _C.key.contains(part_of_key, autoescape=True),
        with_words(words, _C.key, _C.description, _C.team),
    )
    rows, total = page_of(db, query, page)
    return Listed([VariableSummary(key, about, team or None) for key, about, team in rows], total)


def keys(db: sa.Connection, prefix: str, team: str | None) -> list[str]:
    """The keys with this prefix that `resolve` would find, in order."""
    found = db.scalars(sa.select(_C.key).where(seen_by(variables, team)))
    return sorted({key for key in found if key.startswith(prefix)})  # SQLite's LIKE ignores case


def revisions(db: sa.Connection, keys: Iterable[str], team: str | None = None) -> dict[str, str]:
    """The revision of each Variable that `resolve` would find."""
    query = _ALL.with_only_columns(_C.key, _C.revision)
    return dict(db.execute(query.where(_C.key.in_(list(keys)), seen_by(variables, team))).all())


def put(
    db: sa.Connection,
    cipher: Cipher,
    key: str,
    value: str,
    description: str | None,
    *,
    team: str | None = None,
) -> bool:
    """Store a Variable, and say whether its value is new. None keeps its description."""
    check_key("Variable's key", key)
    if len(value) > limits.VARIABLE_BYTES:
        raise TooLarge(f"A Variable holds at most {limits.VARIABLE_BYTES // limits.MB} MB.")
    old = db.execute(_ALL.where(_is(key, team))).first()
    same = old is not None and cipher.holds(old.sealed, value)
    row = {
        "key": key,
        "team": team or CLUSTER_WIDE,
        "sealed": cipher.seal(value),
        "revision": old.revision if old and same else secrets.token_hex(8),
        "description": description or None,
    }
    described = () if description is None else ("description",)
    db.execute(upsert(db, variables, "sealed", "revision", *described), row)
    return not same


def describe(
    db: sa.Connection, key: str, description: str | None, *, team: str | None = None
) -> None:
    """Change only a Variable's description. With None, just check that it exists."""
    text = _C.description if description is None else description or None
    if not db.execute(sa.update(variables).where(_is(key, team)).values(description=text)).rowcount:
        whose = f" of {team!r}" if team else ""
        raise NotFound(f"There is no Variable {key!r}{whose} yet, so it needs a value.")


def delete(db: sa.Connection, keys: Collection[str], *, team: str | None = None) -> bool:
    chosen = _C.key.in_(keys), owned_by(variables, team)
    return db.execute(sa.delete(variables).where(*chosen)).rowcount > 0
