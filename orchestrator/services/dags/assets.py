"""Listing assets with their watchers, and updating one from outside."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.errors import Forbidden, NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import AssetEvent, AssetUpdate
from orchestrator.core.scheduling.asset_uris import spellings_of
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import conf_text
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import asset_news
from orchestrator.services.context import Cluster
from orchestrator.store.access import audit
from orchestrator.store.bundles import asset_catalog, dags
from orchestrator.store.bundles.asset_catalog import KnownAsset
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import asset_access, asset_search, assets, watchers


class WatcherStatus(NamedTuple):
    """A watcher, and one word for how it is doing."""

    watcher: watchers.Watcher
    status: str  # running, failing, waiting for a worker, or idle as no unpaused DAG needs it


class AssetOverview(NamedTuple):
    """An asset, with those of its DAGs and watchers that the caller may see."""

    uri: str
    name: str
    producers: list[str]
    consumers: list[str]
    updated_at: datetime | None
    watchers: list[WatcherStatus]


class Updated(NamedTuple):
    """What became of an update, for each consumer that the caller may see."""

    event: AssetEvent
    event_id: int
    reached: list[str]
    paused: list[str]
    not_allowed: list[str]


def list_assets(
    cluster: Cluster, caller: Principal, *, limit: int, offset: int
) -> list[AssetOverview]:
    """List by URI the assets that any DAG names which the caller may read."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        return _overviews(db, _visible(db, hidden)[offset : offset + limit], hidden)


def get_asset(cluster: Cluster, caller: Principal, uri_or_name: str) -> AssetOverview:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        return _overviews(db, [_find(db, hidden, uri_or_name)], hidden)[0]


def update(
    cluster: Cluster,
    caller: Principal,
    uri_or_name: str,
    extra: Mapping[str, Any],
    consumer_teams: Collection[str] | None = None,
) -> Updated:
    """Announce an update. It starts nothing that the caller could not start in another way.

    So it reaches the consumers that they may trigger, and those that a producer's update would
    reach if they may trigger that producer. `consumer_teams` narrows that further.
    """
    caller.require(Role.OPERATOR)
    text = conf_text({**extra, "from_rest_api": True}, "extra")
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        asset = _find(db, hidden, uri_or_name)
        involved = {dag_id: dags.get(db, dag_id) for dag_id in sorted(asset.named_by)}
    allowed = {dag_id for dag_id, dag in involved.items() if caller.may_on(Right.TRIGGER, dag)}
    if not allowed & (asset.producers | asset.consumers or asset.named_by):
        shown = (asset.producers - hidden) or (asset.consumers - hidden) or asset.named_by - hidden
        raise Forbidden(
            "Updating an asset needs the right to trigger a DAG that updates it or waits for it. "
            + caller.why_not(involved[min(shown)])
        )
    with cluster.database.transaction(notify=True) as db:
        event = AssetEvent(AssetUpdate(asset.name, asset.uri, text), current_time(db))
        for team in {involved[dag_id].team for dag_id in allowed & asset.producers}:
            deaf = asset_access.barred(db, replace(event, team=team), None, asset.consumers)
            allowed |= asset.consumers - deaf
        if consumer_teams is not None:
            allowed -= {d for d in asset.consumers if involved[d].team not in consumer_teams}
        event_id = assets.add(db, event)
        reached = assets.deliver(db, event, event_id, allowed)
        asset_news.tell_of_update(db, event, allowed)
        audit.record(db, caller.name, "update asset", asset.uri)
    missed = asset.consumers - reached - hidden
    return Updated(
        event,
        event_id,
        sorted(reached - hidden),
        sorted(missed & allowed),
        sorted(missed - allowed),
    )


def _visible(db: sa.Connection, hidden: set[str]) -> list[KnownAsset]:
    return [asset for asset in asset_catalog.list_all(db) if asset.named_by - hidden]


def _find(db: sa.Connection, hidden: set[str], given: str) -> KnownAsset:
    known = _visible(db, hidden)
    by_text = {asset.name: asset for asset in known} | {asset.uri: asset for asset in known}
    for text in spellings_of(given):
        if text in by_text:
            return by_text[text]
    raise NotFound(f"No DAG names the asset {given[:200]!r}.{did_you_mean(given[:200], by_text)}")


def _overviews(db: sa.Connection, found: list[KnownAsset], hidden: set[str]) -> list[AssetOverview]:
    updated = asset_search.last_updates(db, [asset.uri for asset in found], None)
    watched = watching(db, hidden)
    return [
        AssetOverview(
            asset.uri,
            asset.name,
            sorted(asset.producers - hidden),
            sorted(asset.consumers - hidden),
            updated.get(asset.uri),
            watched.get(asset.uri, []),
        )
        for asset in found
    ]


def watching(db: sa.Connection, hidden: set[str]) -> dict[str, list[WatcherStatus]]:
    """The watchers of all but the hidden DAGs, by their asset's URI."""
    found: dict[str, list[WatcherStatus]] = {}
    for watcher in watchers.list_current(db):
        if watcher.dag_id not in hidden:
            found.setdefault(watcher.asset_uri, []).append(_with_status(watcher))
    return found


def _with_status(watcher: watchers.Watcher) -> WatcherStatus:
    if not watcher.is_needed:
        return WatcherStatus(watcher, "idle")
    if watcher.failures:
        return WatcherStatus(watcher, "failing")
    return WatcherStatus(watcher, "running" if watcher.worker else "waiting")
