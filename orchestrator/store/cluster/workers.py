"""The workers, as their heartbeats describe them."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.scheduling import worker_health
from orchestrator.core.scheduling.placement import queue_name
from orchestrator.core.scheduling.slot_limits import WorkerSlots
from orchestrator.core.scheduling.worker_health import OVERDUE_LEASES, SILENT_LEASES, WorkerProblem
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity, WorkerStatus
from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW, upsert
from orchestrator.store.db.tables.access import tokens
from orchestrator.store.db.tables.coordination import workers
from orchestrator.store.db.tables.history import instances

_SILENT = "no server has heard from it for a whole lease, so it is dead or cannot reach one"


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
    version: str
    team: str | None  # None if it is shared
    is_dismissed: bool  # its token has been revoked or has expired
    is_silent: bool  # it is kept only by its beats through the broker, or is about to be given up
    listener_hooks: tuple[str, ...] = ()
    loads_previews: bool = False
    is_overdue: bool = False  # no server has heard from it for half a lease

    @property
    def served(self) -> tuple[str, ...]:
        """Its queues, by the names that they have in the broker."""
        return tuple(queue_name(self.team, queue) for queue in self.queues)

    @property
    def takes_tasks(self) -> bool:
        return self.status is WorkerStatus.CONSUMING and not self.is_dismissed

    @property
    def problem(self) -> str | None:
        if self.is_silent:
            return _SILENT
        return "; ".join(dict.fromkeys(problem.cause for problem in self.problems)) or None

    @property
    def condition(self) -> str:
        """Its status as people are shown it."""
        if self.is_dismissed:
            return "dismissed"
        return "unwell" if self.problem and self.takes_tasks else self.status

    @property
    def capacity(self) -> WorkerSlots:
        """The slots that the coordinator may count on."""
        if self.takes_tasks:
            return WorkerSlots(self.served, self.slots)
        return WorkerSlots(self.served, 0, self.busy)


_BUSY = (
    sa.select(sa.func.count())
    .where(instances.c.worker_id == workers.c.id, instances.c.claim.is_not(None))
    .scalar_subquery()
)
_DISMISSED = sa.exists().where(
    tokens.c.id == workers.c.token_id,
    tokens.c.revoked_at.is_not(None) | (tokens.c.expires_at <= NOW),
)
_ALL = sa.select(
    workers, _BUSY.label("busy"), _DISMISSED.label("is_dismissed"), NOW.label("now")
).order_by(workers.c.name, workers.c.started_at)
CHANGING = ("queues", "status", "beats", "ailments")
_BEAT = (
    sa.update(workers)
    .where(workers.c.id == sa.bindparam("worker"), workers.c.beats <= sa.bindparam("number"))
    .values(seen_at=NOW)
    .returning(workers.c.drain_requested)
)


def changes_of(
    me: WorkerIdentity, status: WorkerStatus, beats: int, problems: Sequence[WorkerProblem]
) -> dict[str, object]:
    """What each beat writes to the worker's row."""
    values = json.dumps(me.queues), status, beats, msgspec.json.encode(problems).decode()
    return dict(zip(CHANGING, values, strict=True))


def beat(
    db: sa.Connection,
    me: WorkerIdentity,
    status: WorkerStatus,
    beats: int,
    problems: Sequence[WorkerProblem] = (),
    *,
    token_id: int | None = None,
    team: str | None = None,
    loads_previews: bool = False,
) -> bool:
    """Store a heartbeat, and return whether the worker has been asked to drain.

    It also adds the worker's row: at its first beat, or after it was given up. A beat that a later
    one has overtaken changes nothing, or the count would no longer show that the worker lives.
    """
    changes = changes_of(me, status, beats, problems)
    if stored := direct.first(db, _BEAT, changes | {"worker": me.id, "number": beats}):
        return bool(stored.drain_requested)
    row = me._asdict() | changes | {"listener_hooks": json.dumps(me.listener_hooks)}
    row |= {"token_id": token_id, "team": team, "loads_previews": loads_previews}
    db.execute(upsert(db, workers), row)
    return False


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
            row.version,
            row.team,
            row.is_dismissed,
            _is_unheard(row, SILENT_LEASES),
            tuple(json.loads(row.listener_hooks)),
            row.loads_previews,
            _is_unheard(row, OVERDUE_LEASES),
        )
        for row in db.execute(_ALL)
    ]


def _is_unheard(row: Any, leases: float) -> bool:
    return bool((row.now - row.seen_at).total_seconds() > row.lease_seconds * leases)


def list_not_draining(db: sa.Connection, team: str | None = None) -> list[Worker]:
    """A team's own workers, or the shared ones, that still take jobs. Those need no broker."""
    staying = (each for each in list_all(db) if each.status is not WorkerStatus.DRAINING)
    return [each for each in staying if each.team == team and not each.is_dismissed]


def unstartable_tasks(roster: Iterable[Worker]) -> dict[tuple[str, int], str]:
    """By queue and DAG version, why no worker that takes work can start such a task."""
    return worker_health.unstartable_tasks(
        worker_health.WorkerHealth(w.name, w.served, w.problems) for w in roster if w.takes_tasks
    )


def remove(db: sa.Connection, worker_id: str, *, unless_beyond: int | None = None) -> None:
    """Give a worker up, unless it has beaten more often than `unless_beyond`.

    Whatever it still holds counts as lost from here on.
    """
    gone = sa.delete(workers).where(workers.c.id == worker_id)
    db.execute(gone if unless_beyond is None else gone.where(workers.c.beats <= unless_beyond))


def request_drain(db: sa.Connection, name_or_id: str) -> str | None:
    """Ask one worker to drain, and return its id.

    Of several with one name it is the newest that is staying, as an older one may have died.
    """
    named = sa.select(workers.c.id).where(
        (workers.c.id == name_or_id) | (workers.c.name == name_or_id)
    )
    is_leaving = workers.c.drain_requested | (workers.c.status == WorkerStatus.DRAINING)
    chosen: str | None = db.scalar(named.order_by(is_leaving, workers.c.started_at.desc()).limit(1))
    db.execute(sa.update(workers).where(workers.c.id == chosen).values(drain_requested=True))
    return chosen
