"""The numbers by which Airflow's API knows assets and aliases. Each is given when first needed."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.waiting import asset_ids

_C = asset_ids.c


class Numbered(NamedTuple):
    """The number of an asset or an alias, and the earliest time that it was known at."""

    id: int
    created_at: datetime


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()


def ensure(db: sa.Connection, since: Mapping[str, datetime]) -> dict[str, Numbered]:
    """Return the numbers of keys such as "uri:orders", and give the next to those with none."""
    keys = {_digest(key): key for key in since}

    def read() -> dict[str, Numbered]:
        wanted = _C.digest == sa.any_(sa.literal(list(keys), sa.ARRAY(sa.Text)))
        rows = db.execute(sa.select(_C.digest, _C.id, _C.created_at).where(wanted))
        return {keys[digest]: Numbered(*rest) for digest, *rest in rows}

    found = read()
    new = sorted((at, key) for key, at in since.items() if key not in found)
    if not new:
        return found
    rows = [{"digest": _digest(key), "key": key, "created_at": at} for at, key in new]
    db.execute(upsert(db, asset_ids), rows)
    return read()


def key_of(db: sa.Connection, number: int) -> str | None:
    key: str | None = db.scalar(sa.select(_C.key).where(_C.id == number))
    return key
