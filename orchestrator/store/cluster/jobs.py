"""The queue of background jobs: user code that is no task, such as a load or a callback."""

from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.protocol.cluster.background_jobs import (
    CallListeners,
    CheckConnection,
    ClaimedJob,
    JobBody,
    JobKind,
    LoadVersion,
    Refresh,
    RunCallbacks,
)
from orchestrator.protocol.cluster.holds import JobHold
from orchestrator.protocol.cluster.previews import LoadPreview
from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW, Text, current_time
from orchestrator.store.db.tables.code import dags, versions
from orchestrator.store.db.tables.coordination import jobs, workers
from orchestrator.store.runs import teams, triggers, watchers

_C = jobs.c
_ALONE = ~sa.exists().where(workers.c.id == _C.worker_id)
_FREE_ORPHANS = sa.update(jobs).where(_C.claim.is_not(None), _ALONE).values(claim=None)
_EARLIER = jobs.alias("earlier")
_IS_NEXT = ~sa.exists().where(_EARLIER.c.sequence == _C.sequence, _EARLIER.c.id < _C.id)
_FREE = _C.claim.is_(None) & _IS_NEXT & (_C.not_before.is_(None) | (_C.not_before <= NOW))
_TAKEN = jobs.alias("taken")
_BUSY = sa.select(_TAKEN.c.bundle_id, _TAKEN.c.kind).where(_TAKEN.c.claim.is_not(None))
_HAS_ITS_TURN = sa.case((sa.tuple_(_C.bundle_id, _C.kind).in_(_BUSY), 1), else_=0)
_TEAM = sa.func.coalesce(_C.team, teams.of_bundle(_C.bundle_id), type_=Text)
_COLUMNS = (_C.id, _C.kind, _C.claim, _C.tries, _C.refusals, _C.queue, _C.body)
_HELD_BY = sa.select(*_COLUMNS).where(_C.worker_id == sa.bindparam("holder"), _C.claim.is_not(None))


def add(db: sa.Connection, body: JobBody) -> None:
    queue = body.queue if isinstance(body, Refresh | CheckConnection) else None
    sequence = body.run_pk if isinstance(body, CallListeners) else None
    team = body.environments[0].team if isinstance(body, CheckConnection) else None
    team = body.team if isinstance(body, LoadPreview) else team
    db.execute(_insert(body).values(queue=queue, sequence=sequence, team=team))


def add_again(db: sa.Connection, job: ClaimedJob, delay: float) -> None:
    """Queue a finished job once more, to be tried after `delay` seconds."""
    not_before = current_time(db) + timedelta(seconds=delay)
    db.execute(_insert(job.decode()).values(refusals=job.refusals + 1, not_before=not_before))


def _insert(body: JobBody) -> sa.Insert:
    kind, text = body.__struct_config__.tag, msgspec.json.encode(body).decode()
    return sa.insert(jobs).values(kind=kind, body=text, bundle_id=_bundle_of(body))


def _bundle_of(body: JobBody) -> int | sa.ScalarSelect[int] | None:
    match body:
        case CheckConnection() | LoadPreview():
            return None
        case Refresh():
            return body.bundle_id
        case LoadVersion():
            query = sa.select(versions.c.bundle_id).where(versions.c.id == body.version_id)
        case RunCallbacks():
            query = sa.select(dags.c.bundle_id).where(dags.c.dag_id == body.run.dag_id)
        case _:
            query = sa.select(dags.c.bundle_id).where(dags.c.dag_id == body.dag_id)
    return query.scalar_subquery()


def free_for(queues: teams.Queues, team: teams.Team) -> sa.Select[int]:
    """The ids of the jobs that a worker of these queues and this team could claim."""
    served = _C.queue.is_(None) | _C.queue.in_(queues)
    ours = teams.is_run_by(_TEAM, team)
    return sa.select(_C.id).where(_FREE, served, ours).correlate(None)


def claim(
    db: sa.Connection,
    kinds: Collection[JobKind],
    worker_id: str,
    queues: Collection[str],
    claim: str,
    but_not: Collection[int] = (),
    team: str | None = None,
    *,
    crowded: Collection[JobKind] = (),
) -> ClaimedJob | None:
    """Claim the oldest free job of these kinds. Safe to repeat with the same `claim`.

    A bundle that has such a job under way comes last, so that its slow code delays no other's.
    Of the `crowded` kinds, only the job of a bundle that has none of its kind on this worker.
    """
    again = sa.select(*_COLUMNS).where(_C.claim == claim, _C.worker_id == worker_id)
    if row := db.execute(again).first():
        return ClaimedJob(*row)
    here = _BUSY.where(_TAKEN.c.worker_id == worker_id, _TAKEN.c.bundle_id.is_not(None))
    is_newcomer = _C.kind.in_(crowded) & sa.tuple_(_C.bundle_id, _C.kind).not_in(here)
    free = free_for(queues, team).where(_C.kind.in_(kinds) | is_newcomer, _C.id.not_in(but_not))
    oldest = free.order_by(_HAS_ITS_TURN, _C.id).limit(1).with_for_update(skip_locked=True, of=jobs)
    take = sa.update(jobs).where(_C.id == oldest.scalar_subquery())
    take = take.values(claim=claim, claimed_team=_TEAM, worker_id=worker_id, tries=_C.tries + 1)
    row = db.execute(take.returning(*_COLUMNS)).first()
    return ClaimedJob(*row) if row else None


def _ours(worker_id: str, hold: JobHold) -> sa.ColumnElement[bool]:
    return (_C.id == hold.id) & (_C.claim == hold.claim) & (_C.worker_id == worker_id)


def held(db: sa.Connection, worker_id: str, hold: JobHold) -> ClaimedJob | None:
    row = db.execute(sa.select(*_COLUMNS).where(_ours(worker_id, hold))).first()
    return ClaimedJob(*row) if row else None


def held_by(db: sa.Connection, worker_id: str) -> list[ClaimedJob]:
    return [ClaimedJob(*row) for row in direct.rows(db, _HELD_BY, {"holder": worker_id})]


def team_of(db: sa.Connection, job: ClaimedJob) -> str | None:
    """The team that a job runs as. None if its code was deleted before it was queued."""
    team: str | None = db.scalar(sa.select(_C.claimed_team).where(_C.id == job.id))
    return team


def exists(db: sa.Connection, body: JobBody) -> bool:
    same = sa.exists().where(_C.body == msgspec.json.encode(body).decode())
    return bool(db.scalar(sa.select(same)))


def lock_if_unclaimed(db: sa.Connection, body: JobBody) -> bool:
    """Whether this job still waits. If so, nobody begins it until the transaction ends."""
    waiting = (_C.body == msgspec.json.encode(body).decode(), _C.claim.is_(None))
    return db.execute(sa.select(_C.id).where(*waiting).with_for_update()).first() is not None


def withdraw(db: sa.Connection, body: JobBody) -> None:
    """Delete a job whose result is no longer wanted, unless a worker has begun it."""
    same = _C.body == msgspec.json.encode(body).decode()
    db.execute(sa.delete(jobs).where(same, _C.claim.is_(None)))


def withdraw_test(db: sa.Connection, key: str) -> None:
    """As `withdraw`, for the test of a connection, in whichever environment it has come to."""
    same = (_C.kind == "test_connection", _C.body.contains(key, autoescape=True))
    db.execute(sa.delete(jobs).where(*same, _C.claim.is_(None)))


def finish(db: sa.Connection, worker_id: str, hold: JobHold) -> ClaimedJob | None:
    """Delete a job that is done. None if another worker has it now, whose result will count."""
    row = db.execute(sa.delete(jobs).where(_ours(worker_id, hold)).returning(*_COLUMNS)).first()
    return ClaimedJob(*row) if row else None


def give_back(db: sa.Connection, worker_id: str, hold: JobHold) -> None:
    db.execute(sa.update(jobs).where(_ours(worker_id, hold)).values(claim=None))


def refuse(db: sa.Connection, worker_id: str, hold: JobHold) -> None:
    """Give back a job that this worker could not start, at no cost in tries."""
    undo = {"claim": None, "tries": _C.tries - 1, "refusals": _C.refusals + 1}
    db.execute(sa.update(jobs).where(_ours(worker_id, hold)).values(undo))


def free_orphans(db: sa.Connection) -> bool:
    """Free the jobs and triggers of workers that were given up, and triggers that have to move.

    True if there were any.
    """
    return (
        triggers.free_orphans(db)
        | watchers.free_orphans(db)
        | (db.execute(_FREE_ORPHANS).rowcount > 0)
    )


def outlook(
    db: sa.Connection, worker_id: str, queues: tuple[str, ...], team: str | None
) -> tuple[bool, bool]:
    """Whether the worker holds any trigger, and whether it could claim a job or a trigger."""
    has_triggers, has_free, may_watch = db.execute(
        _outlook(queues, team), {"holder": worker_id}
    ).one()
    return bool(has_triggers), bool(has_free or (may_watch and watchers.any_free(db, queues, team)))


@lru_cache(maxsize=256)  # each beat needs it, and it takes longer to build than to run
def _outlook(queues: tuple[str, ...], team: str | None) -> sa.Select[bool, bool, bool]:
    any_free = free_for(queues, team).exists() | triggers.free_for(queues, team).exists()
    return sa.select(triggers.ANY_HELD | watchers.ANY_HELD, any_free, watchers.ANY_UNCLAIMED)


def count(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(jobs)) or 0


class Backlog(NamedTuple):
    """The jobs of one kind. One that is put off until a later time does not wait yet."""

    waiting: int = 0
    running: int = 0
    longest_wait_seconds: float = 0


def backlog(db: sa.Connection, now: datetime) -> dict[str, Backlog]:
    """The backlog of each kind that has any job."""
    waits = _C.claim.is_(None) & (_C.not_before.is_(None) | (_C.not_before <= now))
    due_at = sa.case((waits, sa.func.coalesce(_C.not_before, _C.queued_at)))
    figures = sa.func.count(sa.case((waits, 1))), sa.func.count(_C.claim), sa.func.min(due_at)
    rows = db.execute(sa.select(_C.kind, *figures).group_by(_C.kind))
    return {
        kind: Backlog(waiting, running, max(0, (now - (oldest or now)).total_seconds()))
        for kind, waiting, running, oldest in rows
    }
