"""Updates of assets, and their way to the runs that they trigger."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.records import AssetEvent, AssetUpdate, TaskInfo
from orchestrator.core.scheduling.asset_conditions import keys_of
from orchestrator.store import events
from orchestrator.store.db.columns import current_time, upsert
from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.history import asset_consumers, asset_deliveries, asset_events
from orchestrator.store.runs import asset_access, runs

_decode = struct_json.decoder(AssetEvent)
_WAITING = asset_deliveries.c.run_pk.is_(None)
_ADD = sa.insert(asset_events).returning(asset_events.c.id)
_IN_TIME = (asset_events.c.at, asset_events.c.id)
_DELIVERED = (
    sa.select(asset_events.c.id, asset_events.c.event)
    .join(asset_deliveries)
    .order_by(asset_events.c.id)
)


def record_updates(
    db: sa.Connection, instance_id: int, run_pk: int, task: TaskInfo, updates: Sequence[AssetUpdate]
) -> None:
    """Store each update, and queue it for every unpaused DAG that waits for that asset."""
    if not updates:
        return
    source, now = runs.by_pk(db, run_pk).info, current_time(db)
    for update in updates:
        record(db, AssetEvent(update, now, source, task.task_id, task.map_index), instance_id)


def record(db: sa.Connection, event: AssetEvent, instance_id: int | None = None) -> set[str]:
    """Store one update. Returns the unpaused DAGs that it is queued for."""
    return deliver(db, event, add(db, event, instance_id), None)


def add(db: sa.Connection, event: AssetEvent, instance_id: int | None = None) -> int:
    """Store one update without delivering it, and return its id."""
    update, source = event.update, event.source
    row = {
        "instance_id": instance_id,
        "name": update.name,
        "uri": update.uri,
        "event": struct_json.encode(event).decode(),
        "at": event.at,
        "dag_id": source and source.dag_id,
        "run_id": source and source.run_id,
        "task_id": event.task_id,
        "map_index": event.map_index,
        "aliases": struct_json.encode(update.aliases).decode() if update.aliases else None,
    }
    event_id: int = db.execute(_ADD, row).scalar_one()
    return event_id


def deliver(
    db: sa.Connection, event: AssetEvent, event_id: int, only_for: Collection[str] | None
) -> set[str]:
    """Queue a stored update for all or some of the unpaused DAGs that wait for it. Returns them."""
    update = event.update
    consumers = (
        sa.select(dags.c.dag_id)
        .join(asset_consumers)
        .where(asset_consumers.c.key.in_(keys_of(update)), dags.c.present, ~dags.c.paused)
        .with_for_update(read=True, key_share=True, of=dags)  # or it may be deleted meanwhile
    )
    reached = {each for each in db.scalars(consumers) if only_for is None or each in only_for}
    reached -= asset_access.barred(db, event, update.consumer_teams, reached)
    for dag_id in reached:
        db.execute(sa.insert(asset_deliveries).values(dag_id=dag_id, event_id=event_id))
        events.add(db, events.Kind.ASSET, dag_id=dag_id)
    return reached


def uri_of(db: sa.Connection, name: str) -> str | None:
    """The URI that the asset of this name had at its last update."""
    query = sa.select(asset_events.c.uri).where(asset_events.c.name == name)
    uri: str | None = db.scalar(query.order_by(*(each.desc() for each in _IN_TIME)).limit(1))
    return uri


def set_consumer(db: sa.Connection, dag_id: str, keys: Iterable[str]) -> None:
    """Replace the keys of the assets that a DAG's schedule waits for."""
    db.execute(sa.delete(asset_consumers).where(asset_consumers.c.dag_id == dag_id))
    for key in keys:
        db.execute(upsert(db, asset_consumers), {"dag_id": dag_id, "key": key})


def dags_with_waiting(db: sa.Connection) -> set[str]:
    """The DAGs that have updates which no run has taken yet."""
    return set(db.scalars(sa.select(asset_deliveries.c.dag_id).where(_WAITING).distinct()))


def may_wait(db: sa.Connection, dag_id: str, key: str) -> bool:
    """Whether a waiting update may have this key, found out without reading the updates."""
    query = _DELIVERED.where(asset_deliveries.c.dag_id == dag_id, _WAITING, _may_have(key))
    return bool(db.scalar(sa.select(query.order_by(None).exists())))


def _may_have(key: str) -> sa.ColumnElement[bool]:
    """A filter for the events that may have this key. All with any alias may have an alias."""
    kind, _, value = key.partition(":")
    return (
        asset_events.c[kind] == value
        if kind in ("name", "uri")
        else asset_events.c.aliases.is_not(None)
    )


def waiting(db: sa.Connection, dag_id: str) -> dict[int, AssetEvent]:
    """The updates that wait for a run of this DAG, by event id."""
    rows = db.execute(_DELIVERED.where(asset_deliveries.c.dag_id == dag_id, _WAITING))
    return {event_id: _decode(event) for event_id, event in rows}


def waiting_since(db: sa.Connection, dag_id: str) -> dict[str, datetime]:
    """For each key, the time of the first update with it that waits for a run of this DAG."""
    event = asset_events.c
    query = sa.select(event.name, event.uri, event.aliases, sa.func.min(event.at).label("since"))
    query = query.join(asset_deliveries).where(asset_deliveries.c.dag_id == dag_id, _WAITING)
    query = query.group_by(event.name, event.uri, event.aliases).order_by(sa.desc("since"))
    return {
        key: since
        for name, uri, aliases, since in db.execute(query)
        for key in keys_of(AssetUpdate(name, uri, aliases=tuple(json.loads(aliases or "[]"))))
    }


def attach(db: sa.Connection, dag_id: str, event_ids: Collection[int], run_pk: int) -> None:
    """Give waiting updates to the run that they have triggered."""
    chosen = (asset_deliveries.c.dag_id == dag_id, asset_deliveries.c.event_id.in_(event_ids))
    db.execute(sa.update(asset_deliveries).where(*chosen).values(run_pk=run_pk))


def of_run(db: sa.Connection, run_pk: int) -> list[AssetEvent]:
    """The updates that triggered a run."""
    rows = db.execute(_DELIVERED.where(asset_deliveries.c.run_pk == run_pk))
    return [_decode(event) for _, event in rows]


def with_key(db: sa.Connection, key: str) -> list[AssetEvent]:
    """Every update of an asset or an alias, oldest first."""
    query = sa.select(asset_events.c.event).where(_may_have(key)).order_by(*_IN_TIME)
    found = map(_decode, db.scalars(query))
    return [e for e in found if key in keys_of(e.update)]
