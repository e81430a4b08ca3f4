"""Connections, encrypted whole. A `team` of None stands for the whole cluster."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from orchestrator.core.records import ConnectionRecord
from orchestrator.core.validation import check_key
from orchestrator.store.db import direct
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.configuration import (
    CLUSTER_WIDE,
    connections,
    owned_by,
    resolving,
)
from orchestrator.store.secrets.cipher import Cipher

_C = connections.c
_ALL = sa.select(connections).order_by(_C.conn_id, _C.team)
_RESOLVE = resolving(_C.conn_id)


def _open(cipher: Cipher, row: Any) -> ConnectionRecord:
    text = cipher.open(row.sealed, f"The connection {row.conn_id!r}")
    return msgspec.json.decode(text, type=ConnectionRecord)


def _is(conn_id: str, team: str | None) -> sa.ColumnElement[bool]:
    return (_C.conn_id == conn_id) & owned_by(connections, team)


def get(
    db: sa.Connection, cipher: Cipher, conn_id: str, *, team: str | None = None
) -> ConnectionRecord | None:
    """Read and decrypt the connection of exactly this team, or return None."""
    row = db.execute(_ALL.where(_is(conn_id, team))).first()
    return _open(cipher, row) if row else None


def resolve(
    db: sa.Connection, cipher: Cipher, conn_id: str, team: str | None
) -> ConnectionRecord | None:
    """Read the connection that a team's tasks get: its own, or else the cluster's."""
    row = direct.first(db, _RESOLVE, {"name": conn_id, "owner": team})
    return _open(cipher, row) if row else None


def ids(db: sa.Connection) -> list[tuple[str, str | None]]:
    """List the id of every connection, with its team."""
    rows = db.execute(_ALL.with_only_columns(_C.conn_id, _C.team))
    return [(conn_id, team or None) for conn_id, team in rows]


def list_all(
    db: sa.Connection, cipher: Cipher, *, team: str | None = None
) -> list[ConnectionRecord]:
    return [_open(cipher, row) for row in db.execute(_ALL.where(owned_by(connections, team)))]


def creation_times(db: sa.Connection, *, team: str | None) -> dict[str, datetime]:
    query = sa.select(_C.conn_id, _C.created_at).where(owned_by(connections, team))
    return dict(db.execute(query).all())


def list_of_teams(
    db: sa.Connection, cipher: Cipher, is_wanted: Callable[[str | None], bool]
) -> list[tuple[ConnectionRecord, str | None]]:
    """List the connections of the wanted teams, each with its team. No other is decrypted."""
    rows = ((row, row.team or None) for row in db.execute(_ALL))
    return [(_open(cipher, row), team) for row, team in rows if is_wanted(team)]


def put(
    db: sa.Connection,
    cipher: Cipher,
    record: ConnectionRecord,
    *,
    overwrite: bool,
    team: str | None = None,
) -> bool:
    """Store a connection. False if one of that id exists, and `overwrite` is not set."""
    check_key("connection's id", record.conn_id)
    sealed = cipher.seal(msgspec.json.encode(record).decode())
    row = {"conn_id": record.conn_id, "team": team or CLUSTER_WIDE, "sealed": sealed}
    write = upsert(db, connections, "sealed") if overwrite else upsert(db, connections)
    return db.scalar(write.returning(_C.conn_id), row) is not None


def lock(
    db: sa.Connection, cipher: Cipher, conn_id: str, *, team: str | None = None
) -> ConnectionRecord | None:
    """Read a connection for an edit, and lock it so that two edits do not undo each other."""
    row = db.execute(_ALL.where(_is(conn_id, team)).with_for_update()).first()
    return _open(cipher, row) if row else None


def delete(db: sa.Connection, conn_id: str, *, team: str | None = None) -> bool:
    return db.execute(sa.delete(connections).where(_is(conn_id, team))).rowcount > 0
