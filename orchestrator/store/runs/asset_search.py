"""Searching the updates of assets, the runs that they led to, and those that still wait."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.connections.masked_fields import without_secrets
from orchestrator.core.listing import Listed, Order, Page, Range
from orchestrator.core.records import AssetEvent
from orchestrator.core.states import RunState
from orchestrator.store.db.listing import Condition, page_of, sorting, within
from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.history import asset_deliveries, asset_events, runs

_E, _D, _R = asset_events.c, asset_deliveries.c, runs.c
_decode = struct_json.decoder(AssetEvent)
_ORDER = {name: _E[name] for name in ("at", "dag_id", "run_id", "task_id", "map_index")}
_WAITING = _D.run_pk.is_(None)


class Sight(NamedTuple):
    """Which updates somebody may see: those of the DAGs that they read, and from outside."""

    hidden: Collection[str]
    uris: Collection[str]  # of the assets whose updates from outside they see

    @property
    def condition(self) -> Condition:
        readable = sa.select(dags.c.dag_id).where(dags.c.dag_id.not_in(self.hidden))
        return _E.dag_id.in_(readable) | (_E.dag_id.is_(None) & _one_of(self.uris))


class EventSearch(NamedTuple):
    """Filters on updates. None is no filter."""

    uris: Collection[str] | None = None
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    at: Range = Range()


class StoredEvent(NamedTuple):
    """An update, with its id."""

    id: int
    event: AssetEvent


class TriggeredRun(NamedTuple):
    """A run that has taken an update."""

    dag_id: str
    run_id: str
    state: RunState
    logical_date: datetime | None
    interval_start: datetime | None
    interval_end: datetime | None
    run_after: datetime
    queued_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    latest_event_id: int  # of those that it has taken


class Queued(NamedTuple):
    """The updates of one asset that wait for a run of one DAG."""

    dag_id: str
    uri: str
    since: datetime


def _one_of(uris: Collection[str]) -> Condition:
    """One array, as there may be more assets than a statement may have values."""
    return _E.uri == sa.any_(sa.literal(list(uris), sa.ARRAY(_E.uri.type)))


def _seen(sight: Sight | None) -> Condition:
    return sa.true() if sight is None else sight.condition


def _events(rows: Any) -> list[StoredEvent]:
    return [StoredEvent(event_id, _decode(text)) for event_id, text in rows]


def find(
    db: sa.Connection, search: EventSearch, sight: Sight | None, order: Order, page: Page
) -> Listed[StoredEvent]:
    query = sa.select(_E.id, _E.event).where(_seen(sight), within(_E.at, search.at))
    if search.uris is not None:
        query = query.where(_one_of(search.uris))
    for name in ("dag_id", "run_id", "task_id", "map_index"):
        if (wanted := getattr(search, name)) is not None:
            query = query.where(_E[name] == wanted)
    rows, total = page_of(db, query.order_by(*sorting(order, _ORDER, _E.id)), page)
    return Listed(_events(rows), total)


def taken_by(db: sa.Connection, run_pk: int) -> list[StoredEvent]:
    query = sa.select(_E.id, _E.event).join(asset_deliveries).where(_D.run_pk == run_pk)
    return _events(db.execute(query.order_by(_E.at, _E.id)))


def latest(db: sa.Connection, uri: str, sight: Sight | None) -> tuple[int, datetime] | None:
    """The id and the time of an asset's latest update."""
    query = sa.select(_E.id, _E.at).where(_E.uri == uri, _seen(sight))
    row = db.execute(query.order_by(_E.at.desc(), _E.id.desc()).limit(1)).first()
    return (row.id, row.at) if row else None


def last_updates(
    db: sa.Connection, uris: Collection[str], sight: Sight | None
) -> dict[str, datetime]:
    """When each of these assets was last updated, if it was. The index gives each in one step."""
    wanted = sa.select(sa.func.unnest(sa.literal(list(uris), sa.ARRAY(sa.Text))).label("uri"))
    uri = wanted.subquery().c.uri
    last = sa.select(_E.at).where(_E.uri == uri, _seen(sight)).order_by(_E.at.desc()).limit(1)
    return {each: at for each, at in db.execute(sa.select(uri, last.scalar_subquery())) if at}


def shown_uri(db: sa.Connection, uri: str) -> str:
    """Mask a URI that has been updated. One that a task made up may hold a secret."""
    text = db.scalar(sa.select(_E.event).where(_E.uri == uri).order_by(_E.at).limit(1))
    return str(without_secrets(uri, _decode(text).update.secrets if text else ()))


def samples(
    db: sa.Connection, sight: Sight | None, *, only_aliased: bool, uri: str | None = None
) -> list[AssetEvent]:
    """One update for each asset and set of aliases, by which those are known that no DAG names."""
    first = sa.select(sa.func.min(_E.id)).where(_seen(sight)).group_by(_E.uri, _E.aliases)
    if only_aliased:
        first = first.where(_E.aliases.is_not(None))
    if uri is not None:
        first = first.where(_E.uri == uri)
    query = sa.select(_E.event).where(_E.id.in_(first.correlate(None))).order_by(_E.at)
    return [_decode(text) for text in db.scalars(query)]


def triggered_runs(
    db: sa.Connection, event_ids: Collection[int], hidden: Collection[str]
) -> defaultdict[int, list[TriggeredRun]]:
    """By an update's id, the runs that have taken it."""
    delivery, event = asset_deliveries.alias(), asset_events.alias()
    latest_taken = (
        sa.select(event.c.id)
        .join_from(delivery, event)
        .where(delivery.c.run_pk == _R.id)
        .order_by(event.c.at.desc(), event.c.id.desc())
        .limit(1)
    )
    columns = (*(_R[name] for name in TriggeredRun._fields[:-1]), latest_taken.scalar_subquery())
    query = sa.select(_D.event_id, *columns).join_from(asset_deliveries, runs, _D.run_pk == _R.id)
    query = query.where(_D.event_id.in_(event_ids), _R.dag_id.not_in(hidden)).order_by(_R.id)
    found = defaultdict(list)
    for event_id, *run in db.execute(query):
        found[event_id].append(TriggeredRun(*run))
    return found


def queued(
    db: sa.Connection,
    dag_id: str | None,
    uri: str | None,
    before: datetime | None,
    hidden: Collection[str],
) -> list[Queued]:
    """List what waits for one DAG or all, of one asset or all, if it began to before a time."""
    since = sa.func.min(_E.at)
    query = sa.select(_D.dag_id, _E.uri, since).join_from(asset_deliveries, asset_events)
    query = query.where(_WAITING, _D.dag_id.not_in(hidden)).group_by(_D.dag_id, _E.uri)
    for column, wanted in ((_D.dag_id, dag_id), (_E.uri, uri)):
        if wanted is not None:
            query = query.where(column == wanted)
    query = query.having(within(since, Range(lt=before))).order_by(since, _D.dag_id)
    return [Queued(*row) for row in db.execute(query)]


def unqueue(db: sa.Connection, waiting: Queued) -> None:
    """Have those updates start no run of that DAG. They stay in the asset's history."""
    of_asset = sa.exists().where(_E.id == _D.event_id, _E.uri == waiting.uri)
    db.execute(sa.delete(asset_deliveries).where(_WAITING, _D.dag_id == waiting.dag_id, of_asset))
