"""Variables, encrypted."""

import secrets
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.errors import NotFound, TooLarge
from orchestrator.core.validation import check_key
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.configuration import variables
from orchestrator.store.secrets.cipher import Cipher

_C = variables.c


class Variable(NamedTuple):
    """A Variable, decrypted."""

    key: str
    value: str
    description: str | None
    revision: str  # changes with the value, and tells nothing about it


def _open(cipher: Cipher, row: Any) -> Variable:
    value = cipher.open(row.sealed, f"The Variable {row.key!r}")
    return Variable(row.key, value, row.description, row.revision)


def get(db: sa.Connection, cipher: Cipher, key: str) -> Variable | None:
    """Read and decrypt a Variable, or return None."""
    row = db.execute(sa.select(variables).where(_C.key == key)).first()
    return _open(cipher, row) if row else None


def list_all(db: sa.Connection, cipher: Cipher) -> list[Variable]:
    return [_open(cipher, row) for row in db.execute(sa.select(variables).order_by(_C.key))]


def descriptions(db: sa.Connection) -> dict[str, str | None]:
    query = sa.select(_C.key, _C.description).order_by(_C.key)
    return dict(db.execute(query).all())


def revisions(db: sa.Connection, keys: Iterable[str]) -> dict[str, str]:
    query = sa.select(_C.key, _C.revision).where(_C.key.in_(list(keys)))
    return dict(db.execute(query).all())


def put(db: sa.Connection, cipher: Cipher, key: str, value: str, description: str | None) -> bool:
    """Store a Variable, and say whether its value is new. None keeps its description."""
    check_key("Variable's key", key)
    if len(value) > limits.VARIABLE_BYTES:
        raise TooLarge(f"A Variable holds at most {limits.VARIABLE_BYTES // limits.MB} MB.")
    old = db.execute(sa.select(variables).where(_C.key == key)).first()
    same = old is not None and cipher.holds(old.sealed, value)
    row = {
        "key": key,
        "sealed": cipher.seal(value),
        "revision": old.revision if old and same else secrets.token_hex(8),
        "description": description or None,
    }
    described = () if description is None else ("description",)
    db.execute(upsert(db, variables, "sealed", "revision", *described), row)
    return not same


def describe(db: sa.Connection, key: str, description: str | None) -> None:
    """Change only a Variable's description. With None, just check that it exists."""
    text = _C.description if description is None else description or None
    if not db.execute(sa.update(variables).where(_C.key == key).values(description=text)).rowcount:
        raise NotFound(f"There is no Variable {key!r} yet, so it needs a value.")


def delete(db: sa.Connection, keys: Collection[str]) -> bool:
    return db.execute(sa.delete(variables).where(_C.key.in_(keys))).rowcount > 0
