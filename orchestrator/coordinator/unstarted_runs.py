"""Cancels many runs at once that have never started, as thousands of a backfill's may be."""

from collections import defaultdict
from datetime import datetime

import sqlalchemy as sa

from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.core.run_commands.run_change import RunChange
from orchestrator.store.runs import instances, runs

MOST_RUNS = 200
_MOST_INSTANCES = 1_000


def cancel_some(
    db: sa.Connection, active_runs: ActiveRuns, pks: list[int], actor: str, now: datetime
) -> list[int]:
    """Do to some of these runs what a `Cancel` would, in a few statements, and return them.

    It leaves those that need more: a run that has instances, is large, or has listeners to tell.
    """
    by_version: defaultdict[int, list[runs.Run]] = defaultdict(list)
    room = _MOST_INSTANCES
    for run in runs.lock_unstarted(db, [pk for pk in pks if pk not in active_runs.aside]):
        spec = active_runs.graphs.get(db, run.dag_version_id).spec
        if len(spec.tasks) <= room and not active_runs.listeners.has_any(spec):
            room -= len(spec.tasks)
            by_version[run.dag_version_id].append(run)
    for version, alike in by_version.items():
        change = RunChange(alike[0].info, active_runs.graphs.get(db, version), [], None, now)
        change.cancel(actor)
        instances.add_to_each(db, [run.pk for run in alike], change.changed, now)
        runs.end_cancelled(db, [run.pk for run in alike], actor, change.reason)
    return [run.pk for alike in by_version.values() for run in alike]
