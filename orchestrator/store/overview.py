"""What pages and explanations read across many runs or bundles at once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import RunState, TaskState
from orchestrator.store import bundles
from orchestrator.store.graphs import Graphs
from orchestrator.store.instances import Row, load_by_task
from orchestrator.store.tables import VersionState, attempts, dags, instances, runs, versions

StateCounts = dict[str, Counter[str]]  # by task id


class RecentRun(NamedTuple):
    run_id: str
    state: RunState
    reason: str | None
    logical_date: datetime
    started_at: datetime | None
    ended_at: datetime | None


def recent_runs(
    db: sa.Connection, dag_ids: Collection[str], most: int
) -> defaultdict[str, list[RecentRun]]:
    """Of each DAG, oldest first. Only on Postgres."""
    earlier = runs.alias()
    latest = (
        sa.select(earlier.c.id)
        .where(earlier.c.dag_id == dags.c.dag_id)
        .order_by(earlier.c.logical_date.desc(), earlier.c.id.desc())
        .limit(most)
        .lateral()
    )
    query = (
        sa.select(dags.c.dag_id, *(runs.c[name] for name in RecentRun._fields))
        .select_from(dags.join(latest, sa.true()).join(runs, runs.c.id == latest.c.id))
        .where(dags.c.dag_id.in_(dag_ids))
        .order_by(runs.c.logical_date, runs.c.id)
    )
    found = defaultdict(list)
    for dag_id, *run in db.execute(query):
        found[dag_id].append(RecentRun(*run))
    return found


def count_running(db: sa.Connection, dag_id: str) -> int:
    running = (runs.c.ended_at.is_(None), runs.c.state == RunState.RUNNING)
    return db.scalar(sa.select(sa.func.count()).where(runs.c.dag_id == dag_id, *running)) or 0


def running_by_queue(db: sa.Connection, graphs: Graphs) -> Counter[str]:
    running: Counter[str] = Counter()
    for _, dag_version_id, task_id, state, count in load_by_task(db):
        if state is TaskState.RUNNING:
            running[graphs.get(db, dag_version_id).tasks[task_id].queue] += count
    return running


def task_states(db: sa.Connection, run_pks: Collection[int]) -> dict[int, StateCounts]:
    """For each run, how many instances of each task are in each state."""
    key = (instances.c.run_pk, instances.c.task_id, sa.type_coerce(instances.c.state, sa.Text))
    query = sa.select(*key, sa.func.count()).where(instances.c.run_pk.in_(run_pks)).group_by(*key)
    found: dict[int, StateCounts] = {pk: {} for pk in run_pks}
    for pk, task_id, state, count in db.execute(query).all() if run_pks else ():
        if (counts := found[pk].get(task_id)) is None:
            counts = found[pk][task_id] = Counter()
        counts[state] = count
    return found


def attempts_of_run(db: sa.Connection, run_pk: int) -> Sequence[Row]:
    """Those that have ended, in order."""
    query = sa.select(attempts).join(instances).where(instances.c.run_pk == run_pk)
    return db.execute(query.order_by(attempts.c.number)).all()


def refused_versions(db: sa.Connection) -> list[bundles.Version]:
    """Of each bundle the last submission, if it did not load."""
    decided = versions.c.state != VersionState.LOADING
    last = sa.select(sa.func.max(versions.c.id)).where(decided).group_by(versions.c.bundle_id)
    refused = (versions.c.id.in_(last), versions.c.state == VersionState.REJECTED)
    return [bundles.version(db, pk) for pk in db.scalars(sa.select(versions.c.id).where(*refused))]
