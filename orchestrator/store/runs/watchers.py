"""The triggers that watch assets. One worker at a time holds each, and runs it.

A watcher is wanted while its DAG's current version declares it and an unpaused DAG is scheduled on
its asset. Of a team's equal watchers only the oldest is, and its events update all their assets.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.spec.assets import AssetSpec
from orchestrator.protocol.cluster.triggers import WATCHER_LOG_CHARS, TriggerKey, WatcherClaim
from orchestrator.store.db.columns import NOW, current_time
from orchestrator.store.db.tables.code import bundles, dag_versions, dags
from orchestrator.store.db.tables.coordination import workers
from orchestrator.store.db.tables.history import asset_consumers
from orchestrator.store.db.tables.waiting import watchers
from orchestrator.store.runs import teams

_LONGEST_PAUSE_SECONDS = 300
# One that has run for so long has got over its earlier failures.
_RECOVERED_AFTER = timedelta(seconds=60)

_C = watchers.c
_RELEASED = {"claim": None, "worker_id": None, "claimed_at": None}
_RIGHTLY_HELD = sa.exists().where(
    workers.c.id == _C.worker_id, teams.is_run_by(_C.claimed_team, workers.c.team)
)
_FREE_ORPHANS = sa.update(watchers).where(_C.claim.is_not(None), ~_RIGHTLY_HELD).values(_RELEASED)
ANY_HELD = sa.exists().where(_C.worker_id == sa.bindparam("holder"))
ANY_UNCLAIMED = sa.exists().where(_C.claim.is_(None))


def _team_of(row: Any) -> sa.ColumnElement[Any]:
    dag, bundle = dags.alias(), bundles.alias()
    query = sa.select(bundle.c.owner).where(
        dag.c.dag_id == row.dag_id, bundle.c.id == dag.c.bundle_id
    )
    return query.correlate_except(dag, bundle).scalar_subquery()


def _is_current(row: Any) -> sa.ColumnElement[bool]:
    dag = dags.alias()
    same = (dag.c.dag_id == row.dag_id, dag.c.dag_version_id == row.dag_version_id)
    return sa.exists().where(*same, dag.c.present).correlate_except(dag)


def _is_needed(row: Any) -> sa.ColumnElement[bool]:
    dag, consumer = dags.alias(), asset_consumers.alias()
    its_key = consumer.c.key.in_(["uri:" + row.asset_uri, "name:" + row.asset_name])
    waits = (its_key, dag.c.dag_id == consumer.c.dag_id, dag.c.present, ~dag.c.paused)
    return _is_current(row) & sa.exists().where(*waits).correlate_except(dag, consumer)


# These are built at their first use, which a cluster without watchers is mostly spared.
@cache
def _twins() -> Any:
    return watchers.alias("twins")


@cache
def _team() -> sa.ColumnElement[Any]:
    return _team_of(_C)


@cache
def _is_twin() -> sa.ColumnElement[bool]:
    twin = _twins().c
    same: sa.ColumnElement[bool] = twin.fingerprint == _C.fingerprint
    return same & (_team_of(twin) == _team())


def _has_twin(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    return sa.exists().where(_is_twin(), *conditions).correlate_except(_twins())


@cache
def _wanted() -> sa.ColumnElement[bool]:
    twin = _twins().c
    return _is_needed(_C) & ~_has_twin(twin.id < _C.id, _is_needed(twin))


class Watcher(NamedTuple):
    """One watcher of one asset, and how it is doing."""

    dag_id: str
    asset_uri: str
    name: str
    trigger: str
    queue: str
    is_needed: bool
    worker: str | None
    failures: int  # in a row
    error: str | None
    not_before: datetime | None
    log: str
    id: int


def delete_free(db: sa.Connection, dag_ids: Collection[str]) -> None:
    """Delete the watchers of DAGs that get a new version. One that still runs goes next time."""
    db.execute(sa.delete(watchers).where(_C.dag_id.in_(dag_ids), _C.claim.is_(None)))


def delete_all(db: sa.Connection) -> None:
    db.execute(sa.delete(watchers))


def add(
    db: sa.Connection, dag_id: str, dag_version_id: int, assets: Iterable[AssetSpec], queue: str
) -> None:
    """Store the watchers of a DAG's new version."""
    of_dag = {"dag_id": dag_id, "dag_version_id": dag_version_id, "queue": queue}
    for asset in assets:
        for each in asset.watchers:
            own = {"name": each.name, "trigger": each.trigger, "fingerprint": each.fingerprint}
            watched = {"asset_name": asset.name, "asset_uri": asset.uri}
            db.execute(sa.insert(watchers).values(of_dag | own | watched))


def free_for(queues: teams.Queues, team: teams.Team) -> sa.Select[int]:
    """The ids of the watchers that a worker of these queues and this team could claim.

    An equal one of an older version has to stop first, or both would report the same event.
    """
    is_due = _C.not_before.is_(None) | (_C.not_before <= NOW)
    ours = teams.is_run_by(_team(), team)
    is_free = _C.claim.is_(None) & ~_has_twin(_twins().c.claim.is_not(None))
    return (
        sa.select(_C.id)
        .where(is_free, is_due, _C.queue.in_(queues), ours, _wanted())
        .correlate(None)
    )


def any_free(db: sa.Connection, queues: tuple[str, ...], team: str | None) -> bool:
    """Whether a worker of these queues and this team could claim a watcher."""
    return bool(db.scalar(_any_free(queues, team)))


@lru_cache(maxsize=256)  # as each beat may need it
def _any_free(queues: tuple[str, ...], team: str | None) -> sa.Select[bool]:
    return sa.select(free_for(queues, team).exists())


def claim(
    db: sa.Connection,
    worker_id: str,
    queues: Collection[str],
    claim: str,
    but_not_of: Collection[int],
    team: str | None,
) -> list[WatcherClaim]:
    """Claim the free watchers, apart from those of some DAG versions. Safe to repeat."""
    if not db.scalar(sa.select(ANY_UNCLAIMED | ANY_HELD), {"holder": worker_id}):
        return []
    free = free_for(queues, team).where(_C.dag_version_id.not_in(but_not_of))
    signed_on = sa.exists().where(workers.c.id == worker_id)
    chosen = _C.id.in_(free.with_for_update(skip_locked=True, of=watchers))
    take = sa.update(watchers).where(chosen, signed_on)
    db.execute(take.values(claim=claim, claimed_team=_team(), claimed_at=NOW, worker_id=worker_id))
    mine = sa.select(watchers, dag_versions.c.version_id).join(dag_versions)
    return [
        WatcherClaim(
            TriggerKey(row.id, claim),
            row.dag_id,
            row.asset_uri,
            row.name,
            row.dag_version_id,
            row.version_id,
            row.claimed_team,
        )
        for row in db.execute(mine.where(_C.claim == claim, _C.worker_id == worker_id))
    ]


def held_by(db: sa.Connection, worker_id: str) -> list[tuple[TriggerKey, bool]]:
    """The worker's watchers, each with whether it is still wanted."""
    if not db.scalar(sa.select(ANY_HELD), {"holder": worker_id}):
        return []
    query = sa.select(_C.id, _C.claim, _wanted() & (_C.claimed_team == _team()))
    rows = db.execute(query.where(_C.worker_id == worker_id))
    return [(TriggerKey(key, claim), bool(is_wanted)) for key, claim, is_wanted in rows]


def code_held_by(db: sa.Connection, worker_id: str) -> Mapping[int, str]:
    """By DAG version, the team that the worker runs a watcher of it for."""
    query = sa.select(_C.dag_version_id, _C.claimed_team).where(_C.worker_id == worker_id)
    return dict(db.execute(query).all())


def holders(db: sa.Connection) -> set[str] | None:
    """The ids of the workers that run watchers. None if no DAG has any."""
    found = set(db.scalars(sa.select(_C.worker_id).distinct()))
    return found - {None} if found else None


def _ours(worker_id: str, key: TriggerKey) -> sa.ColumnElement[bool]:
    return (_C.id == key.id) & (_C.claim == key.claim) & (_C.worker_id == worker_id)


def assets_of(
    db: sa.Connection, worker_id: str, key: TriggerKey
) -> tuple[str, dict[str, str]] | None:
    """A watcher's team, and by URI the names of its assets. None unless the worker holds it."""
    own = sa.select(_C.asset_uri, _C.asset_name, _C.claimed_team).where(_ours(worker_id, key))
    if (row := db.execute(own).first()) is None:
        return None
    others = sa.select(_twins().c.asset_uri, _twins().c.asset_name).where(
        _C.id == key.id, _is_twin(), _is_current(_twins().c)
    )
    return row.claimed_team, {row.asset_uri: row.asset_name, **dict(db.execute(others).all())}


def note_success(db: sa.Connection, key: TriggerKey) -> None:
    failing = sa.update(watchers).where(_C.id == key.id, _C.failures > 0)
    db.execute(failing.values(failures=0, error=None))


def set_log(db: sa.Connection, worker_id: str, key: TriggerKey, text: str) -> None:
    db.execute(
        sa.update(watchers).where(_ours(worker_id, key)).values(log=text[-WATCHER_LOG_CHARS:])
    )


def release(db: sa.Connection, worker_id: str, key: TriggerKey, error: str | None) -> None:
    """Free a watcher. After an error it waits, twice as long with each one in a row."""
    held = sa.select(_C.failures, _C.claimed_at).where(_ours(worker_id, key)).with_for_update()
    if (row := db.execute(held).first()) is None:
        return
    now = current_time(db)
    values: dict[str, Any] = {}
    if now - row.claimed_at > _RECOVERED_AFTER:
        values = {"failures": 0, "error": None}
    if error is not None:
        failures = values.get("failures", row.failures) + 1
        pause = timedelta(seconds=min(2 ** (failures - 1), _LONGEST_PAUSE_SECONDS))
        values = {"failures": failures, "error": error, "not_before": now + pause}
    db.execute(sa.update(watchers).where(_C.id == key.id).values(_RELEASED | values))


def free_orphans(db: sa.Connection) -> bool:
    """Free the watchers whose worker was given up, or is no longer one for their team."""
    return db.execute(_FREE_ORPHANS).rowcount > 0


def list_current(db: sa.Connection) -> list[Watcher]:
    """List the watchers of current DAGs. Equal ones all show the state of the one that is run."""
    query = sa.select(
        watchers,
        _team().label("team"),
        _is_needed(_C).label("is_needed"),
        workers.c.name.label("worker"),
        NOW.label("now"),
    ).select_from(watchers.outerjoin(workers, workers.c.id == _C.worker_id))
    rows = db.execute(query.where(_is_current(_C)).order_by(_C.id)).all()
    running = {(row.team, row.fingerprint): row for row in reversed(rows) if row.is_needed}
    found = []
    for row in rows:
        run = running.get((row.team, row.fingerprint), row)
        has_recovered = run.claimed_at and run.now - run.claimed_at > _RECOVERED_AFTER
        failures, error = (0, None) if has_recovered else (run.failures, run.error)
        own = (row.dag_id, row.asset_uri, row.name, row.trigger, run.queue, bool(run.is_needed))
        log = run.log if run.dag_id == row.dag_id else ""  # which may have other readers
        found.append(Watcher(*own, run.worker, failures, error, run.not_before, log, run.id))
    return found
