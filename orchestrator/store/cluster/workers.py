"""The workers, as their heartbeats describe them."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.scheduling import worker_health
from orchestrator.core.scheduling.admission import WorkerSlots
from orchestrator.core.scheduling.worker_health import WorkerProblem
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity, WorkerStatus
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.coordination import workers
from orchestrator.store.db.tables.history import instances


class Worker(Struct, frozen=True):
    """A worker as of its last heartbeat. `busy` counts the attempts that it has claimed."""

    id: str
    name: str
    host: str
    queues: tuple[str, ...]
    slots: int
    lease_seconds: float
    status: WorkerStatus
    busy: int
    beats: int
    started_at: datetime
    seen_at: datetime
    problems: tuple[WorkerProblem, ...]

    @property
    def problem(self) -> str | None:
        return "; ".join(dict.fromkeys(problem.cause for problem in self.problems)) or None

    @property
    def condition(self) -> str:
        """Its status as people are shown it."""
        return "unwell" if self.problems and self.status is WorkerStatus.CONSUMING else self.status

    @property
    def capacity(self) -> WorkerSlots:
        """The slots that the coordinator may count on."""
        if self.status is WorkerStatus.CONSUMING:
            return WorkerSlots(self.queues, self.slots)
        return WorkerSlots(self.queues, 0, self.busy)


_BUSY = (
    sa.select(sa.func.count())
    .where(instances.c.worker_id == workers.c.id, instances.c.claim.is_not(None))
    .scalar_subquery()
)
_ALL = sa.select(workers, _BUSY.label("busy")).order_by(workers.c.name, workers.c.started_at)


def beat(
    db: sa.Connection,
    me: WorkerIdentity,
    status: WorkerStatus,
    beats: int,
    problems: Sequence[WorkerProblem] = (),
) -> bool:
    """Store a heartbeat, and return whether the worker has been asked to drain.

    It also adds the worker's row: at its first beat, or after it was given up.
    """
    row = me._asdict() | {"queues": json.dumps(me.queues), "status": status, "beats": beats}
    row["ailments"] = msgspec.json.encode(problems).decode()
    changing = ("queues", "status", "beats", "seen_at", "ailments")
    return bool(db.scalar(upsert(db, workers, *changing, returning="drain_requested"), row))


def list_all(db: sa.Connection) -> list[Worker]:
    return [
        Worker(
            row.id,
            row.name,
            row.host,
            tuple(json.loads(row.queues)),
            row.slots,
            row.lease_seconds,
            WorkerStatus(row.status),
            row.busy,
            row.beats,
            row.started_at,
            row.seen_at,
            msgspec.json.decode(row.ailments, type=tuple[WorkerProblem, ...]),
        )
        for row in db.execute(_ALL)
    ]


def list_not_draining(db: sa.Connection) -> list[Worker]:
    """The workers that still take jobs, which come from the database and need no broker."""
    return [worker for worker in list_all(db) if worker.status is not WorkerStatus.DRAINING]


def unstartable_tasks(roster: Iterable[Worker]) -> dict[tuple[str, int], str]:
    """By queue and DAG version, why no worker that takes work can start such a task."""
    consuming = (worker for worker in roster if worker.status is WorkerStatus.CONSUMING)
    return worker_health.unstartable_tasks(
        worker_health.WorkerHealth(w.name, w.queues, w.problems) for w in consuming
    )


def remove(db: sa.Connection, worker_id: str, *, unless_beyond: int | None = None) -> None:
    """Give a worker up, unless it has beaten more often than `unless_beyond`.

    Whatever it still holds counts as lost from here on.
    """
    gone = sa.delete(workers).where(workers.c.id == worker_id)
    db.execute(gone if unless_beyond is None else gone.where(workers.c.beats <= unless_beyond))


def request_drain(db: sa.Connection, name: str) -> list[str]:
    """Ask every worker of this name to drain, and return their ids."""
    ask = sa.update(workers).where(workers.c.name == name).values(drain_requested=True)
    return list(db.scalars(ask.returning(workers.c.id)))
