"""The tasks that are much slower than their own history."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.reporting.slowness import usual_if_much_slower
from orchestrator.process import shelf_life
from orchestrator.store.runs import durations

_MOST_RUNS = 100


class Slowdown(NamedTuple):
    """A task that took, or is taking, far longer than it usually does."""

    dag_id: str
    run_id: str
    task_id: str
    seconds: float
    usual_seconds: float
    is_at_work: bool


def find(
    db: sa.Connection, dag_ids: Collection[str], since: datetime, now: datetime
) -> list[Slowdown]:
    """List those still at work first, and then by the time lost.

    It looks only into runs that were long themselves, as there are far fewer runs than tasks.
    """
    if durations.is_any_at_work(db, dag_ids):  # it may become slow at any moment
        shelf_life.limit(0)
    long_runs = durations.long_runs(db, dag_ids, since, now, _MOST_RUNS)
    pks = {pk for run in long_runs for pk in (run.pk, *run.earlier_pks)}
    times, found = durations.task_times(db, pks, now), []
    for run in long_runs:
        past = [times[pk] for pk in run.earlier_pks]
        for task_id, (seconds, is_at_work) in times[run.pk].items():
            earlier = [each[task_id].seconds for each in past if task_id in each]
            if (usual := usual_if_much_slower(seconds, earlier)) is not None:
                found.append(Slowdown(run.dag_id, run.run_id, task_id, seconds, usual, is_at_work))
    return sorted(found, key=lambda each: (not each.is_at_work, each.usual_seconds - each.seconds))
