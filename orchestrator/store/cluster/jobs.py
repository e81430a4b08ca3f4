"""The queue of background jobs: user code that is no task, such as a load or a callback."""

from collections.abc import Collection
from datetime import timedelta

import msgspec
import sqlalchemy as sa

from orchestrator.protocol.cluster.background_jobs import ClaimedJob, JobBody, JobKind, Refresh
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.store.db.columns import NOW, current_time
from orchestrator.store.db.tables.coordination import jobs, workers
from orchestrator.store.runs import triggers

_C = jobs.c
_ALONE = ~sa.exists().where(workers.c.id == _C.worker_id)
_FREE_ORPHANS = sa.update(jobs).where(_C.claim.is_not(None), _ALONE).values(claim=None)
_FREE = _C.claim.is_(None) & (_C.not_before.is_(None) | (_C.not_before <= NOW))
_SERVED = sa.exists().where(workers.c.queues.contains('"' + _C.queue + '"')).correlate(jobs)
_ANY_FREE = sa.select(sa.exists().where(_FREE, _C.queue.is_(None) | _SERVED) | triggers.ANY_FREE)


def add(db: sa.Connection, body: JobBody) -> None:
    text = msgspec.json.encode(body).decode()
    queue = body.queue if isinstance(body, Refresh) else None
    db.execute(sa.insert(jobs).values(kind=body.__struct_config__.tag, body=text, queue=queue))


def add_again(db: sa.Connection, job: ClaimedJob, delay: float) -> None:
    """Queue a finished job once more, to be tried after `delay` seconds."""
    not_before = current_time(db) + timedelta(seconds=delay)
    row = {"body": job.body, "refusals": job.refusals + 1, "not_before": not_before}
    db.execute(sa.insert(jobs).values(kind=job.decode().__struct_config__.tag, **row))


def claim(
    db: sa.Connection, kind: JobKind, me: WorkerIdentity, claim: str, but_not: Collection[int] = ()
) -> ClaimedJob | None:
    """Claim the oldest free job of a kind. Safe to repeat with the same `claim`."""
    columns = (_C.id, _C.claim, _C.tries, _C.refusals, _C.queue, _C.body)
    if row := db.execute(sa.select(*columns).where(_C.claim == claim)).first():
        return ClaimedJob(*row)
    free = (
        sa.select(_C.id)
        .where(_C.kind == kind, _FREE, _C.id.not_in(but_not))
        .where(_C.queue.is_(None) | _C.queue.in_(me.queues))
        .order_by(_C.id)
        .limit(1)
        .with_for_update(skip_locked=True, of=jobs)
        .correlate(None)
        .scalar_subquery()
    )
    take = sa.update(jobs).where(_C.id == free)
    take = take.values(claim=claim, worker_id=me.id, tries=_C.tries + 1)
    row = db.execute(take.returning(*columns)).first()
    return ClaimedJob(*row) if row else None


def exists(db: sa.Connection, body: JobBody) -> bool:
    same = sa.exists().where(_C.body == msgspec.json.encode(body).decode())
    return bool(db.scalar(sa.select(same)))


def lock_if_unclaimed(db: sa.Connection, body: JobBody) -> bool:
    """Whether this job still waits. If so, nobody begins it until the transaction ends."""
    waiting = (_C.body == msgspec.json.encode(body).decode(), _C.claim.is_(None))
    return db.execute(sa.select(_C.id).where(*waiting).with_for_update()).first() is not None


def finish(db: sa.Connection, job: ClaimedJob) -> bool:
    """Delete a job that is done. False if another worker has it now, whose result will count."""
    return db.execute(sa.delete(jobs).where(_C.id == job.id, _C.claim == job.claim)).rowcount == 1


def give_back(db: sa.Connection, job: ClaimedJob) -> None:
    db.execute(sa.update(jobs).where(_C.id == job.id, _C.claim == job.claim).values(claim=None))


def refuse(db: sa.Connection, job: ClaimedJob) -> None:
    """Give back a job that this worker could not start, at no cost in tries."""
    undo = {"claim": None, "tries": job.tries - 1, "refusals": job.refusals + 1}
    db.execute(sa.update(jobs).where(_C.id == job.id, _C.claim == job.claim).values(undo))


def free_orphans(db: sa.Connection) -> bool:
    """Free the jobs and the triggers of workers that were given up. True if there were any."""
    return triggers.free_orphans(db) | (db.execute(_FREE_ORPHANS).rowcount > 0)


def any_free(db: sa.Connection) -> bool:
    """Whether a job or a trigger waits for a worker to claim it."""
    return bool(db.scalar(_ANY_FREE))


def count(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(jobs)) or 0
