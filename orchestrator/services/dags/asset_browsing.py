"""Assets as the pages show them: a list to search, and all about one."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.listing import Listed, Page, Sort
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.services.context import Cluster
from orchestrator.services.dags import asset_waits
from orchestrator.services.dags.asset_queries import Asset, Catalog, Event, EventSearch
from orchestrator.services.dags.assets import WatcherStatus, watching
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import asset_search, runs

_MOST_DAGS = 100  # of each kind, on the page of one asset


class Entry(NamedTuple):
    """An asset, with those of its DAGs and watchers that the caller may see."""

    asset: Asset
    producers: list[str]
    consumers: list[str]
    updated_at: datetime | None
    watchers: list[WatcherStatus]


class Story(NamedTuple):
    """All about one asset. Of very many DAGs, it has the details of only the first."""

    entry: Entry
    latest_runs: dict[str, list[runs.RecentRun]]  # by the id of a producer or a consumer
    producers: list[Dag]
    waits: list[asset_waits.Wait]
    updates: Listed[Event]
    may_update: bool


def search(cluster: Cluster, caller: Principal, words: Collection[str]) -> list[Entry]:
    """List by name the assets that have each word in their name, URI, group, aliases or DAGs."""
    caller.require(Role.VIEWER)

    def is_wanted(asset: Asset) -> bool:
        others = (*(each.name for each in asset.aliases), *(m.dag_id for m in asset.mentions))
        text = " ".join((asset.name, asset.uri, asset.group, *others)).lower()
        return all(word.lower() in text for word in words)

    with cluster.database.connect() as db:
        catalog = Catalog(db, caller)
        found = {u: a for u, a in catalog.assets(only_active=True).items() if is_wanted(a)}
        return sorted(_entries(db, catalog, found), key=lambda e: (e.asset.name, e.asset.id))


def number_of(cluster: Cluster, caller: Principal, name: str) -> int:
    """Find an asset by its name or its URI."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        catalog = Catalog(db, caller)
        uri = next((each.uri for each in catalog.named.values() if each.name == name), name)
        return catalog.get(uri)[1].id


def get_story(cluster: Cluster, caller: Principal, number: int, updates: Page) -> Story:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        catalog = Catalog(db, caller)
        uri, asset = catalog.get(number)
        (entry,) = _entries(db, catalog, {uri: asset})
        producers, consumers = (
            [dag for dag_id in ids[:_MOST_DAGS] if (dag := dags.lookup(db, dag_id))]
            for ids in (entry.producers, entry.consumers)
        )
        involved = [*producers, *consumers]
        newest_first = (Sort("at", descending=True),)
        stored, total = asset_search.find(
            db, EventSearch([uri]), catalog.sight, newest_first, updates
        )
        return Story(
            entry,
            runs.recent_runs(db, [dag.dag_id for dag in involved], 1),
            producers,
            [wait for dag in consumers if (wait := asset_waits.wait_of(cluster, db, dag))],
            Listed(catalog.events(stored), total),
            any(caller.may_on(Right.TRIGGER, dag) for dag in involved),
        )


def _entries(db: sa.Connection, catalog: Catalog, found: dict[str, Asset]) -> list[Entry]:
    updated = asset_search.last_updates(db, found, catalog.sight)
    watchers = watching(db, catalog.hidden)
    return [
        Entry(
            asset,
            sorted({each.dag_id for each in asset.mentions if each.writes}),
            sorted({each.dag_id for each in asset.mentions if each.task_id is None}),
            updated.get(uri),
            watchers.get(uri, []),
        )
        for uri, asset in found.items()
    ]
