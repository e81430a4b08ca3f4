"""The coordinator's inbox: rows that tell it to read something again, as that has changed."""

from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.db import direct
from orchestrator.store.db.tables.coordination import events

BATCH = 2_000


class Kind(StrEnum):
    """What has changed."""

    TASK = "task"
    TASK_DIED = "task_died"  # as TASK, and the attempt could not run its own callbacks
    CALLBACKS_LOST = "callbacks_lost"  # as TASK, and its worker died while they ran
    RUN_QUEUED = "run_queued"
    RUNS_DELETED = "runs_deleted"
    BACKFILL = "backfill"
    DAG = "dag"
    ASSET = "asset"
    COMMAND = "command"
    CAPACITY = "capacity"


class Event(NamedTuple):
    """One change. `subject` is the id of its task instance or command, if it has one."""

    id: int
    kind: str
    subject: int
    dag_id: str


_ADD = sa.insert(events).inline()
# Ids commit out of order, so a high-water mark would miss some.
_DRAIN = (
    sa.delete(events)
    .where(events.c.id.in_(sa.select(events.c.id).order_by(events.c.id).limit(BATCH)))
    .returning(*events.c)
)


def add(db: sa.Connection, kind: Kind, subject: int = 0, dag_id: str = "") -> None:
    direct.write(db, _ADD, {"kind": kind, "subject": subject, "dag_id": dag_id})


def drain(db: sa.Connection) -> list[Event]:
    """Delete the oldest events, up to a batch, and return them in order."""
    return sorted(Event(*row) for row in direct.rows(db, _DRAIN, {}))
