"""What attempts print, in chunks of bytes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.protocol.cluster.attempts import LOG_CHUNK_BYTES
from orchestrator.protocol.cluster.remote_logs import LogPage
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


def append(db: sa.Connection, writer: LogWriter, chunks: Mapping[int, bytes]) -> None:
    """Store chunks, keyed by their position among all of this writer's. A repeat adds nothing."""
    for position, data in chunks.items():
        chunk = writer._asdict() | {"position": position, "data": data}
        direct.write(db, upsert(db, log_chunks), chunk)


def read(db: sa.Connection, instance_id: int, attempt: int, after: int = 0) -> LogPage:
    """Read the page of a try's log that follows the cursor `after`."""
    query = sa.select(_C.id, _C.data).where(_C.instance_id == instance_id, _C.attempt == attempt)
    rows = db.execute(query.where(_C.id > after).order_by(_C.id).limit(_CHUNKS_PER_PAGE)).all()
    data = b"".join(row.data for row in rows)
    return LogPage(data, rows[-1].id if rows else after, len(rows) == _CHUNKS_PER_PAGE)


def size_of(db: sa.Connection, instance_id: int, attempt: int) -> int:
    total = sa.select(sa.func.sum(sa.func.length(_C.data)))
    return db.scalar(total.where(_C.instance_id == instance_id, _C.attempt == attempt)) or 0


def read_between(db: sa.Connection, instance_id: int, attempt: int, start: int, end: int) -> bytes:
    """Read the bytes between two offsets, however many chunks hold them."""
    size = sa.func.length(_C.data)
    before = (sa.func.sum(size).over(order_by=_C.id) - size).label("before")
    own = (_C.instance_id == instance_id, _C.attempt == attempt)
    places = sa.select(_C.id, size.label("size"), before).where(*own).subquery()
    query = sa.select(places.c.before, _C.data).join_from(places, log_chunks, _C.id == places.c.id)
    overlap = (places.c.before < end, places.c.before + places.c.size > start)
    rows = db.execute(query.where(*overlap).order_by(_C.id)).all()
    first = rows[0].before if rows else 0
    return b"".join(row.data for row in rows)[start - first : end - first]


def keep_ends(db: sa.Connection, instance_id: int, attempt: int, head: int, tail: int) -> bool:
    """Put a note in place of the chunks between the first and last bytes. False if it has none."""
    size, own = sa.func.length(_C.data), (_C.instance_id == instance_id, _C.attempt == attempt)
    before, after = (sa.func.sum(size).over(order_by=way) - size for way in (_C.id, _C.id.desc()))
    chunks = sa.select(_C.id, size, before.label("before"), after.label("after")).where(*own)
    places = chunks.subquery()
    query = sa.select(places).where(places.c.before >= head, places.c.after >= tail)
    if not (middle := sorted(db.execute(query))):
        return False
    first, last, left_out = middle[0].id, middle[-1].id, sum(row[1] for row in middle)
    note = f"\n--- {left_out:,} bytes are only in the remote store; the whole log has them ---\n"
    db.execute(sa.delete(log_chunks).where(*own, _C.id > first, _C.id <= last))
    db.execute(sa.update(log_chunks).where(_C.id == first).values(data=note.encode()))
    return True


def delete(db: sa.Connection, instance_id: int, attempt: int) -> None:
    db.execute(sa.delete(log_chunks).where(_C.instance_id == instance_id, _C.attempt == attempt))


def tail(db: sa.Connection, instance_id: int, attempt: int) -> bytes:
    end = size_of(db, instance_id, attempt)
    return read_between(db, instance_id, attempt, max(0, end - LOG_CHUNK_BYTES), end)


def read_all(db: sa.Connection, after: int) -> Sequence[Row]:
    """Read the next chunks of all tasks, with their owners. Only for a database with one writer."""
    owner = (runs.c.dag_id, instances.c.task_id, instances.c.map_index, _C.attempt)
    query = sa.select(_C.id, _C.data, *owner).select_from(log_chunks.join(instances).join(runs))
    return db.execute(query.where(_C.id > after).order_by(_C.id).limit(_CHUNKS_PER_PAGE)).all()
