"""Previews of submissions. Each is one row, which refers to nothing and soon goes by itself."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core import limits, struct_json
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.protocol.cluster.previews import LoadPreview, PreviewLoaded
from orchestrator.store.cluster import jobs
from orchestrator.store.db.tables.code import previews

_C = previews.c


class Proposal(Struct, frozen=True):
    """What would be submitted, and with which options."""

    bundle: str
    code: BundleCode
    upgrade: bool = False
    paused: bool = False
    keep_going: bool = False


class StoredPreview(NamedTuple):
    """A preview, with what a worker has found once one has."""

    id: int
    team: str
    proposal: Proposal
    loaded: PreviewLoaded | None
    asked_at: datetime


def add(db: sa.Connection, team: str, proposal: Proposal, archive: bytes) -> int:
    """Store a preview with a job to load it, and return its id."""
    row = {"team": team, "proposal": struct_json.encode(proposal).decode(), "archive": archive}
    preview_id: int = db.execute(sa.insert(previews).returning(_C.id), row).scalar_one()
    jobs.add(db, LoadPreview(preview_id, team))
    return preview_id


def count_loading(db: sa.Connection, team: str) -> int:
    return db.scalar(sa.select(sa.func.count()).where(_C.team == team, _C.loaded.is_(None))) or 0


def lookup(db: sa.Connection, preview_id: int) -> StoredPreview | None:
    query = sa.select(_C.team, _C.proposal, _C.loaded, _C.asked_at).where(_C.id == preview_id)
    if (row := db.execute(query).first()) is None:
        return None
    loaded = struct_json.decode(row.loaded, PreviewLoaded) if row.loaded else None
    proposal = struct_json.decode(row.proposal, Proposal)
    return StoredPreview(preview_id, row.team, proposal, loaded, row.asked_at)


def archive(db: sa.Connection, preview_id: int) -> bytes:
    return db.scalar(sa.select(_C.archive).where(_C.id == preview_id)) or b""


def finish(db: sa.Connection, preview_id: int, loaded: PreviewLoaded) -> None:
    """Store what a worker has found, and drop the files."""
    text = struct_json.encode(loaded).decode()
    db.execute(sa.update(previews).where(_C.id == preview_id).values(loaded=text, archive=None))


def give_up(db: sa.Connection, preview_id: int, team: str, fault: str) -> None:
    """End a preview that no worker can load."""
    jobs.withdraw(db, LoadPreview(preview_id, team))
    finish(db, preview_id, PreviewLoaded(fault=fault))


def delete_old(db: sa.Connection, now: datetime) -> None:
    is_old = _C.asked_at < now - timedelta(seconds=limits.PREVIEW_KEPT_SECONDS)
    for row in db.execute(sa.delete(previews).where(is_old).returning(_C.id, _C.team)).all():
        jobs.withdraw(db, LoadPreview(row.id, row.team))
