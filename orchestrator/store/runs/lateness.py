"""Which DAGs are late: a run is due, and has not started. The overview and `/metrics` agree."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import RunState
from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.history import runs
from orchestrator.store.runs import pauses
from orchestrator.store.runs.run_search import as_json

_R = runs.c
# Its next run is always due, and waits for the one before by design.
_IS_CONTINUOUS = as_json(dags.c.summary)["schedule"].astext == "@continuous"


class LateDag(NamedTuple):
    """A DAG of which a run should have started."""

    dag_id: str
    due_at: datetime  # of the run that has waited longest
    run_id: str | None  # of that run, or None if the schedule has yet to make it
    queued: int  # how many runs have been made and wait


def late_dags(db: sa.Connection, now: datetime) -> Sequence[LateDag]:
    """List them, the latest first. It works only on Postgres.

    No run is late that a person holds back, by a pause, a time to come or a backfill's limit. Nor
    is one that was cleared, as it has been on time once.
    """
    late = {each.dag_id: each for each in _with_queued_runs(db, now)}
    unmade = sa.select(dags.c.dag_id, dags.c.next_run_at).where(
        dags.c.present, ~dags.c.paused, dags.c.next_run_at <= now, ~_IS_CONTINUOUS
    )
    for dag_id, due_at in db.execute(unmade):
        if (known := late.get(dag_id)) is None or due_at < known.due_at:
            late[dag_id] = LateDag(dag_id, due_at, None, known.queued if known else 0)
    return sorted(late.values(), key=lambda each: each.due_at)


def _with_queued_runs(db: sa.Connection, now: datetime) -> list[LateDag]:
    due_at = sa.func.greatest(_R.run_after, _R.queued_at, type_=_R.run_after.type)
    query = (
        sa.select(_R.dag_id, due_at, _R.run_id, sa.func.count().over(partition_by=_R.dag_id))
        .join(dags)
        .where(_R.ended_at.is_(None), _R.state == RunState.QUEUED, _R.revision == 0, due_at <= now)
        .where(_R.not_before.is_(None), _R.paced_by.is_(None), ~pauses.HELD)
        .distinct(_R.dag_id)
        .order_by(_R.dag_id, due_at, _R.id)
    )
    return [LateDag(*row) for row in db.execute(query)]
