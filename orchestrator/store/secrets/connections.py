"""Connections, encrypted whole."""

from typing import Any

import msgspec
import sqlalchemy as sa

from orchestrator.core.records import ConnectionRecord
from orchestrator.core.validation import check_key
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.configuration import connections
from orchestrator.store.secrets.cipher import Cipher

_C = connections.c


def _open(cipher: Cipher, row: Any) -> ConnectionRecord:
    text = cipher.open(row.sealed, f"The connection {row.conn_id!r}")
    return msgspec.json.decode(text, type=ConnectionRecord)


def get(db: sa.Connection, cipher: Cipher, conn_id: str) -> ConnectionRecord | None:
    """Read and decrypt a connection, or return None."""
    row = db.execute(sa.select(connections).where(_C.conn_id == conn_id)).first()
    return _open(cipher, row) if row else None


def list_all(db: sa.Connection, cipher: Cipher) -> list[ConnectionRecord]:
    return [_open(cipher, row) for row in db.execute(sa.select(connections).order_by(_C.conn_id))]


def put(db: sa.Connection, cipher: Cipher, record: ConnectionRecord, *, overwrite: bool) -> bool:
    """Store a connection. False if one of that id exists, and `overwrite` is not set."""
    check_key("connection's id", record.conn_id)
    row = {"conn_id": record.conn_id, "sealed": cipher.seal(msgspec.json.encode(record).decode())}
    write = upsert(db, connections, "sealed") if overwrite else upsert(db, connections)
    return db.scalar(write.returning(_C.conn_id), row) is not None


def lock(db: sa.Connection, cipher: Cipher, conn_id: str) -> ConnectionRecord | None:
    """Read a connection for an edit, and lock it so that two edits do not undo each other."""
    row = db.execute(sa.select(connections).where(_C.conn_id == conn_id).with_for_update()).first()
    return _open(cipher, row) if row else None


def delete(db: sa.Connection, conn_id: str) -> bool:
    return db.execute(sa.delete(connections).where(_C.conn_id == conn_id)).rowcount > 0
