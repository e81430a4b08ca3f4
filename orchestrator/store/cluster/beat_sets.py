"""Storing the beats of many workers that are signed on, and answering them, with one statement."""

from typing import Any

import sqlalchemy as sa

from orchestrator.store.cluster import jobs as job_queue
from orchestrator.store.cluster.workers import CHANGING
from orchestrator.store.db.columns import NOW
from orchestrator.store.db.sets import Entry, SetStatement, is_in_set
from orchestrator.store.db.tables import coordination, waiting
from orchestrator.store.db.tables.coordination import jobs, workers
from orchestrator.store.db.tables.history import instances
from orchestrator.store.runs import triggers, watchers

_C = workers.c


def _of_worker(table: sa.Table, found: sa.ColumnElement[Any]) -> sa.Select[Any]:
    return sa.select(found).where(table.c.worker_id == _C.id).correlate(workers)


def _beats() -> sa.Update:
    beat, task = Entry("workers.id"), instances.c
    queues = sa.select(sa.func.json_array_elements_text(sa.cast(beat.text("queues"), sa.JSON)))
    claims = _of_worker(instances, sa.func.json_object_agg(task.claim, task.token.is_not(None)))
    job_claims = _of_worker(jobs, sa.func.array_agg(jobs.c.claim))
    held = (_of_worker(t, t.c.claim).exists() for t in (coordination.triggers, waiting.watchers))
    kinds = (job_queue, triggers, watchers)
    free = (kind.free_for(queues, beat.text("team")).exists() for kind in kinds)
    return (
        sa.update(workers)
        .where(is_in_set(_C.id), _C.beats <= beat.value(_C.beats))
        .values(**{name: beat.value(_C[name]) for name in CHANGING}, seen_at=NOW)
        .returning(
            _C.id,
            _C.drain_requested,
            claims.where(task.claim.is_not(None)).scalar_subquery().label("claims"),
            job_claims.where(jobs.c.claim.is_not(None)).scalar_subquery().label("job_claims"),
            sa.or_(*held).label("has_triggers"),
            sa.or_(*free).label("has_free_jobs"),
        )
    )


BEATS = SetStatement.of(_beats(), _C.id)
