"""What workers have found for inquiries, kept until whoever asked has read it."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.protocol.inquiries import Finding
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.code import findings

_KEPT_FOR = timedelta(minutes=10)
_C = findings.c


def expect(db: sa.Connection, key: str) -> bool:
    """Make room for a finding. False if it is expected already."""
    return db.scalar(upsert(db, findings, returning="key"), {"key": key}) is not None


def is_expected(db: sa.Connection, key: str) -> bool:
    """Whether someone still waits for this finding."""
    return db.scalar(sa.select(_C.key).where(_C.key == key, _C.finding.is_(None))) is not None


def put(db: sa.Connection, key: str, finding: Finding) -> None:
    """Store a finding, unless nobody waits for it any longer."""
    text = struct_json.encode(finding).decode()
    db.execute(sa.update(findings).where(_C.key == key).values(finding=text))


def lookup(db: sa.Connection, key: str) -> Finding | None:
    text = db.scalar(sa.select(_C.finding).where(_C.key == key))
    return struct_json.decode(text, Finding) if text else None


def delete(db: sa.Connection, key: str) -> None:
    db.execute(sa.delete(findings).where(_C.key == key))


def delete_old(db: sa.Connection, now: datetime) -> None:
    db.execute(sa.delete(findings).where(_C.asked_at < now - _KEPT_FOR))
