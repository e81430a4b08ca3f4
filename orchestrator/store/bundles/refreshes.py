"""Keeping track of refreshes: loading again the files that read something outside their bundle.

Such a file is refreshed before each of its runs, and now and then.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.core.spec.dag import Reads
from orchestrator.core.states import RunState
from orchestrator.protocol.cluster.bundles import WaitingRun
from orchestrator.store import events
from orchestrator.store.db.columns import IDS_AT_ONCE, NOW, current_time, in_batches
from orchestrator.store.db.tables.code import bundles, dags, versions
from orchestrator.store.db.tables.coordination import workers
from orchestrator.store.db.tables.history import instances, runs
from orchestrator.store.runs import pauses
from orchestrator.store.runs.runs import DAG_LANE, Lane

# How soon a DAG that a table or a folder newly calls for appears.
PERIOD = timedelta(minutes=2)

_R = runs.c
_QUEUED = _R.ended_at.is_(None) & (_R.state == RunState.QUEUED)
_WAITING = _QUEUED & _R.refreshed.is_(False)
_WITH_NEW_WORKER = sa.select(dags.c.dag_id).where(
    sa.exists().where(workers.c.started_at > dags.c.loaded_at)
)
_PUT_OFF = (
    sa.update(bundles)
    .where(
        bundles.c.id.in_(
            sa.select(bundles.c.id)
            .where(bundles.c.refresh_at <= sa.bindparam("now"))
            .with_for_update(skip_locked=True, key_share=True)
            .correlate(None)
        )
    )
    .values(refresh_at=sa.bindparam("next"))
    .returning(bundles.c.id)
)


def take_due(db: sa.Connection, now: datetime) -> Sequence[int]:
    """Return the bundles whose periodic refresh is due, and put off the next one of each."""
    return db.scalars(_PUT_OFF, {"now": now, "next": now + PERIOD}).all()


def make_runs_wait(db: sa.Connection, dag_id: str, most: int, lane: Lane = DAG_LANE) -> bool:
    """Make a lane's next queued runs wait for a refresh. True if any did not wait before."""
    queued = sa.select(_R.id).join(dags).where(_R.dag_id == dag_id, _QUEUED, ~pauses.HELD)
    queued = queued.where(_R.not_before.is_(None))
    next_up = lane.in_turn(queued).limit(most).correlate(None)
    untouched = _R.refreshed.is_(None), ~sa.exists().where(instances.c.run_pk == _R.id)
    mark = sa.update(runs).where(_R.id.in_(next_up), *untouched).values(refreshed=False)
    return db.execute(mark).rowcount > 0


def environment_may_differ(db: sa.Connection, dag_id: str) -> bool:
    """Whether some worker has started since the DAG was last loaded."""
    return bool(db.scalar(_WITH_NEW_WORKER.where(dags.c.dag_id == dag_id)))


def with_new_worker(db: sa.Connection, bundle_id: int) -> set[str]:
    """The DAGs that were last loaded before some worker started, perhaps in another environment."""
    return set(db.scalars(_WITH_NEW_WORKER.where(dags.c.bundle_id == bundle_id)))


def waiting_runs(db: sa.Connection, bundle_id: int) -> list[WaitingRun]:
    """List the bundle's queued runs that wait for a refresh."""
    query = sa.select(_R.id, _R.dag_id).join(dags).where(dags.c.bundle_id == bundle_id, _WAITING)
    return [WaitingRun(*row) for row in db.execute(query)]


def pin(db: sa.Connection, waiting: Sequence[WaitingRun], errors: Mapping[str, str]) -> None:
    """Let waiting runs start, on their DAG's current version.

    `errors` has the DAGs whose file did not load.
    """
    newest = sa.select(dags.c.dag_version_id).where(dags.c.dag_id == _R.dag_id).scalar_subquery()
    # A person who has marked or cleared one has given it the tasks of its old version.
    version = sa.case((_R.revision == 0, newest), else_=_R.dag_version_id)
    for pk, dag_id in sorted(waiting):
        change = {"refreshed": True, "dag_version_id": version, "refresh_error": errors.get(dag_id)}
        db.execute(sa.update(runs).where(_R.id == pk, _WAITING).values(change))
    for dag_id in sorted({run.dag_id for run in waiting}):
        events.add(db, events.Kind.RUN_QUEUED, dag_id=dag_id)


def record_loads(db: sa.Connection, tried: Collection[str], errors: Mapping[str, str]) -> None:
    """Note that these DAGs have just been loaded, with the errors of those that failed."""
    by_error: dict[str | None, list[str]] = {}
    for dag_id in sorted(tried):
        by_error.setdefault(errors.get(dag_id), []).append(dag_id)
    for error, dag_ids in by_error.items():
        for some in in_batches(dag_ids, IDS_AT_ONCE):
            these = sa.update(dags).where(dags.c.dag_id.in_(some))
            db.execute(these.values(loaded_at=NOW, refresh_error=error))


def set_outside_files(db: sa.Connection, version_id: int, files: Mapping[str, Reads]) -> None:
    """Store which files of a version read the outside."""
    stored = sa.update(versions).where(versions.c.id == version_id)
    db.execute(stored.values(outside_files=json.dumps(files)))


def set_periodic(db: sa.Connection, bundle_id: int, is_wanted: bool) -> None:
    """Start or stop a bundle's periodic refresh."""
    now = current_time(db)
    next_time = sa.func.coalesce(bundles.c.refresh_at, sa.literal(now + PERIOD, NOW.type))
    bundle = sa.update(bundles).where(bundles.c.id == bundle_id)
    db.execute(bundle.values(refresh_at=next_time if is_wanted else None))
