"""User code that is no task: loading a bundle, and callbacks. Workers keep capacity for it."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.protocol import RunInfo, TaskInfo
from orchestrator.store import triggers
from orchestrator.store.tables import jobs, workers

_C = jobs.c
_ALONE = ~sa.exists().where(workers.c.id == _C.worker_id)
_FREE_ORPHANS = sa.update(jobs).where(_C.claim.is_not(None), _ALONE).values(claim=None)
_ANY_FREE = sa.select(sa.exists().where(_C.claim.is_(None)) | triggers.ANY_FREE)


class LoadVersion(Struct, frozen=True, tag="load"):
    version_id: int


class Refresh(Struct, frozen=True, tag="refresh"):
    """Load again the files whose runs wait for that; if `periodic`, all that read the outside."""

    bundle_id: int
    periodic: bool = False


class RunCallbacks(Struct, frozen=True, tag="callbacks"):
    run_pk: int
    dag_version_id: int
    run: RunInfo
    reason: str
    task: TaskInfo | None = None  # None for the DAG's own callbacks
    instance_id: int | None = None
    missed_sla: tuple[str, ...] = ()


Body = LoadVersion | Refresh | RunCallbacks


class Job(NamedTuple):
    id: int
    claim: str
    tries: int
    refusals: int
    body: str

    def decode(self) -> Body:
        body: Body = msgspec.json.decode(self.body, type=Body)
        return body


def add(db: sa.Connection, body: Body) -> None:
    text = msgspec.json.encode(body).decode()
    db.execute(sa.insert(jobs).values(kind=body.__struct_config__.tag, body=text))


def claim(
    db: sa.Connection, kind: type[Body], worker_id: str, claim: str, but_not: Collection[int] = ()
) -> Job | None:
    """The oldest free job of that kind. Safe to repeat with the same `claim`."""
    columns = (_C.id, _C.claim, _C.tries, _C.refusals, _C.body)
    if row := db.execute(sa.select(*columns).where(_C.claim == claim)).first():
        return Job(*row)
    free = (
        sa.select(_C.id)
        .where(_C.kind == kind.__struct_config__.tag, _C.claim.is_(None), _C.id.not_in(but_not))
        .order_by(_C.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .correlate(None)
        .scalar_subquery()
    )
    take = sa.update(jobs).where(_C.id == free)
    take = take.values(claim=claim, worker_id=worker_id, tries=_C.tries + 1)
    row = db.execute(take.returning(*columns)).first()
    return Job(*row) if row else None


def exists(db: sa.Connection, body: Body) -> bool:
    same = sa.exists().where(_C.body == msgspec.json.encode(body).decode())
    return bool(db.scalar(sa.select(same)))


def hold_back(db: sa.Connection, body: Body) -> bool:
    """Whether this job still waits. If so, nobody begins it until the transaction ends."""
    waiting = (_C.body == msgspec.json.encode(body).decode(), _C.claim.is_(None))
    return db.execute(sa.select(_C.id).where(*waiting).with_for_update()).first() is not None


def finish(db: sa.Connection, job: Job) -> bool:
    """False if it has been given to another worker, whose result is the one that counts."""
    return db.execute(sa.delete(jobs).where(_C.id == job.id, _C.claim == job.claim)).rowcount == 1


def give_back(db: sa.Connection, job: Job) -> None:
    db.execute(sa.update(jobs).where(_C.id == job.id, _C.claim == job.claim).values(claim=None))


def refuse(db: sa.Connection, job: Job) -> None:
    """Give back a job that this worker could not start, at no cost in tries."""
    undo = {"claim": None, "tries": job.tries - 1, "refusals": job.refusals + 1}
    db.execute(sa.update(jobs).where(_C.id == job.id, _C.claim == job.claim).values(undo))


def free_orphans(db: sa.Connection) -> bool:
    """Jobs and triggers alike."""
    return triggers.free_orphans(db) | (db.execute(_FREE_ORPHANS).rowcount > 0)


def any_free(db: sa.Connection) -> bool:
    """Job or trigger."""
    return bool(db.scalar(_ANY_FREE))


def count(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(jobs)) or 0
