"""What attempts print, in chunks of bytes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.protocol.cluster.attempts import LOG_CHUNK_BYTES
from orchestrator.store.db import direct
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.history import instances, log_chunks, runs
from orchestrator.store.runs.instances import Row

LAST_POSITION = 2**31 - 1  # for a note from outside, which must not collide with the attempt's own
_CHUNKS_PER_PAGE = 16
_C = log_chunks.c


class LogWriter(NamedTuple):
    """Who writes to a try's log: its attempt, its trigger, or the job that runs its callbacks."""

    instance_id: int
    attempt: int
    claim: str


class Page(NamedTuple):
    """A part of a log. If it is `full`, the log holds more."""

    data: bytes
    cursor: int  # pass it as `after` to read on
    full: bool


def append(db: sa.Connection, writer: LogWriter, chunks: Mapping[int, bytes]) -> None:
    """Store chunks, keyed by their position among all of this writer's. A repeat adds nothing."""
    for position, data in chunks.items():
        chunk = writer._asdict() | {"position": position, "data": data}
        direct.write(db, upsert(db, log_chunks), chunk)


def read(db: sa.Connection, instance_id: int, attempt: int, after: int = 0) -> Page:
    """Read the page of a try's log that follows the cursor `after`."""
    query = sa.select(_C.id, _C.data).where(_C.instance_id == instance_id, _C.attempt == attempt)
    rows = db.execute(query.where(_C.id > after).order_by(_C.id).limit(_CHUNKS_PER_PAGE)).all()
    data = b"".join(row.data for row in rows)
    return Page(data, rows[-1].id if rows else after, len(rows) == _CHUNKS_PER_PAGE)


def read_end(db: sa.Connection, instance_id: int, attempt: int, most: int) -> Page:
    """Read the last `most` bytes, however many chunks hold them."""
    size = sa.func.length(_C.data)
    following = (sa.func.sum(size).over(order_by=_C.id.desc()) - size).label("following")
    own = (_C.instance_id == instance_id, _C.attempt == attempt)
    chunks = sa.select(_C.id, following).where(*own).subquery()
    wanted = sa.select(chunks.c.id).where(chunks.c.following <= most)
    rows = db.execute(sa.select(_C.id, _C.data).where(_C.id.in_(wanted)).order_by(_C.id)).all()
    data = b"".join(row.data for row in rows)
    return Page(data[-most:], rows[-1].id if rows else 0, len(data) > most)


def tail(db: sa.Connection, instance_id: int, attempt: int) -> bytes:
    return read_end(db, instance_id, attempt, LOG_CHUNK_BYTES).data


def read_all(db: sa.Connection, after: int) -> Sequence[Row]:
    """Read the next chunks of all tasks, with their owners. Only for a database with one writer."""
    owner = (runs.c.dag_id, instances.c.task_id, instances.c.map_index, _C.attempt)
    query = sa.select(_C.id, _C.data, *owner).select_from(log_chunks.join(instances).join(runs))
    return db.execute(query.where(_C.id > after).order_by(_C.id).limit(_CHUNKS_PER_PAGE)).all()
