"""Searching assets, aliases and their updates, each of which has a number.

A caller sees the assets that their DAGs name or have updated. Secrets in an update are masked.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.connections.masked_fields import without_secrets
from orchestrator.core.errors import NotFound
from orchestrator.core.listing import Listed, Order, Page, Pattern, ordered
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import AssetEvent
from orchestrator.core.scheduling.asset_uris import spellings_of
from orchestrator.core.spec.assets import DEFAULT_GROUP
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.store.bundles import asset_catalog, asset_ids, dags
from orchestrator.store.bundles.asset_catalog import KnownAsset
from orchestrator.store.bundles.asset_catalog import Mention as Mention
from orchestrator.store.runs import asset_search, watchers
from orchestrator.store.runs.asset_search import EventSearch as EventSearch
from orchestrator.store.runs.asset_search import (
    Sight,
    StoredEvent,
)
from orchestrator.store.runs.asset_search import TriggeredRun as TriggeredRun

AssetName = int | str  # its number, or its URI


class Alias(NamedTuple):
    """A name under which tasks update assets that they choose as they run."""

    id: int
    name: str
    group: str


class Asset(NamedTuple):
    """An asset, with what the DAGs that the caller may read say of it."""

    id: int
    uri: str
    name: str
    group: str
    extra: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    mentions: list[Mention]
    aliases: list[Alias]


class AssetDetail(NamedTuple):
    """An asset, with its watchers and the id and the time of its latest update."""

    asset: Asset
    watchers: list[watchers.Watcher]
    latest: tuple[int, datetime] | None


class AssetSearch(NamedTuple):
    """Filters on assets. One is active if a DAG names it, or it has been updated under an alias."""

    name: Pattern = Pattern()
    uri: Pattern = Pattern()
    dag_ids: Collection[str] = ()
    only_active: bool = True


class Event(NamedTuple):
    """An update of an asset, and the runs that have taken it."""

    id: int
    asset_id: int
    uri: str
    name: str
    group: str
    extra: dict[str, Any]
    at: datetime
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int
    runs: list[TriggeredRun]


class QueuedUpdate(NamedTuple):
    """The updates of one asset that wait for a run of one DAG."""

    dag_id: str
    dag_display_name: str
    asset_id: int
    uri: str
    since: datetime


class Catalog:
    """The assets that one caller sees, by their true URIs."""

    def __init__(self, db: sa.Connection, caller: Principal) -> None:
        self._db, self._is_admin = db, caller.has_role(Role.ADMIN)
        self.hidden = dag_access.hidden_ids(db, caller)
        every, self._aliases = asset_catalog.read(db, self.hidden)
        self.named = {asset.uri: asset for asset in every}
        self.sight = None if self._is_admin else Sight(self.hidden, self.named)

    def assets(self, *, only_active: bool, uri: str | None = None) -> dict[str, Asset]:
        """All that are seen, or with `uri` at most that one."""
        known = {each: asset for each, asset in self.named.items() if uri in (None, each)}
        updates = asset_search.samples(self._db, self.sight, only_aliased=only_active, uri=uri)
        aliases = self._numbered_aliases(updates)
        under: dict[str, set[str]] = {}
        for event in updates:
            known.setdefault(event.update.uri, _only_updated(event))
            under.setdefault(event.update.uri, set()).update(event.update.aliases)
        numbers = asset_ids.ensure(self._db, {f"uri:{u}": a.since for u, a in known.items()})
        return {
            each: Asset(
                numbers[f"uri:{each}"].id,
                *(asset.uri, asset.name, asset.group, asset.extra),
                numbers[f"uri:{each}"].created_at,
                max((mention.at for mention in asset.mentions), default=asset.since),
                asset.mentions,
                sorted(aliases[name] for name in under.get(each, ())),
            )
            for each, asset in known.items()
        }

    @cached_property
    def aliases(self) -> list[Alias]:
        updates = asset_search.samples(self._db, self.sight, only_aliased=True)
        return sorted(self._numbered_aliases(updates).values())

    def _numbered_aliases(self, updates: Sequence[AssetEvent]) -> dict[str, Alias]:
        used = {n: (DEFAULT_GROUP, e.at) for e in reversed(updates) for n in e.update.aliases}
        known = used | self._aliases
        numbers = asset_ids.ensure(self._db, {f"alias:{n}": at for n, (_, at) in known.items()})
        return {n: Alias(numbers[f"alias:{n}"].id, n, group) for n, (group, _) in known.items()}

    def lookup(self, wanted: AssetName) -> tuple[str, Asset] | None:
        """Return an asset with its true URI, which differs from the one shown if it is secret."""
        if isinstance(wanted, str):
            uris = spellings_of(wanted)
        else:
            kind, _, uri = (asset_ids.key_of(self._db, wanted) or "").partition(":")
            uris = [uri] if kind == "uri" else []
        found = (item for uri in uris for item in self.assets(only_active=False, uri=uri).items())
        return next(found, None)

    def get(self, wanted: AssetName) -> tuple[str, Asset]:
        if found := self.lookup(wanted):
            return found
        raise NotFound(
            f"There is no asset {wanted if isinstance(wanted, int) else wanted[:200]!r}."
        )

    def details(self, assets: Iterable[tuple[str, Asset]]) -> list[AssetDetail]:
        watching = [w for w in watchers.list_current(self._db) if w.dag_id not in self.hidden]
        return [
            AssetDetail(
                asset,
                list({w.name: w for w in reversed(watching) if w.asset_uri == uri}.values()),
                asset_search.latest(self._db, uri, self.sight),
            )
            for uri, asset in assets
        ]

    def events(self, stored: Sequence[StoredEvent]) -> list[Event]:
        known = {e.update.uri: _only_updated(e) for _, e in reversed(stored)}
        known |= {uri: self.named[uri] for uri in known.keys() & self.named.keys()}
        numbers = asset_ids.ensure(self._db, {f"uri:{u}": a.since for u, a in known.items()})
        runs = asset_search.triggered_runs(self._db, [each.id for each in stored], self.hidden)
        found = []
        for event_id, event in stored:
            update, asset = event.update, known[event.update.uri]
            source = (
                event.source if event.source and event.source.dag_id not in self.hidden else None
            )
            found.append(
                Event(
                    *(
                        event_id,
                        numbers[f"uri:{update.uri}"].id,
                        asset.uri,
                        asset.name,
                        asset.group,
                    ),
                    without_secrets(json.loads(update.extra), update.secrets),
                    event.at,
                    source.dag_id if source else None,
                    source.run_id if source else None,
                    event.task_id if source else None,
                    event.map_index,
                    runs[event_id],
                )
            )
        return found

    def queued(
        self, dag_id: str | None, asset: AssetName | None, before: datetime | None
    ) -> list[asset_search.Queued]:
        found = None if asset is None else self.lookup(asset)
        if asset is not None and found is None:
            return []
        uri = found[0] if found else None
        return asset_search.queued(self._db, dag_id, uri, before, self.hidden)


def _only_updated(event: AssetEvent) -> KnownAsset:
    """An asset that no DAG names. A task has made up its name, which may thus hold a secret."""
    uri, name = without_secrets([event.update.uri, event.update.name], event.update.secrets)
    return KnownAsset(uri, name, event.at)


def list_assets(
    cluster: Cluster, caller: Principal, search: AssetSearch, order: Order, page: Page
) -> Listed[AssetDetail]:
    caller.require(Role.VIEWER)

    def is_wanted(asset: Asset) -> bool:
        of_dags = not search.dag_ids or any(m.dag_id in search.dag_ids for m in asset.mentions)
        return of_dags and search.name.matches(asset.name) and search.uri.matches(asset.uri)

    with cluster.database.connect() as db:
        catalog = Catalog(db, caller)
        every = catalog.assets(only_active=search.only_active).items()
        wanted = sorted((each for each in every if is_wanted(each[1])), key=lambda each: each[1].id)
        found = page.of(ordered(wanted, order, lambda each, key: getattr(each[1], key)))
        return Listed(catalog.details(found.items), found.total)


def get_asset(cluster: Cluster, caller: Principal, wanted: AssetName) -> AssetDetail:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        catalog = Catalog(db, caller)
        return catalog.details([catalog.get(wanted)])[0]


def list_aliases(cluster: Cluster, caller: Principal) -> list[Alias]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return Catalog(db, caller).aliases


def list_events(
    cluster: Cluster,
    caller: Principal,
    asset_id: int | None,
    name: Pattern,
    search: EventSearch,
    order: Order,
    page: Page,
) -> Listed[Event]:
    """Search the updates of all assets, or of those with this number and such a name."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        catalog = Catalog(db, caller)
        if asset_id is not None or name:
            one = None if asset_id is None else catalog.lookup(asset_id)
            among = (
                catalog.assets(only_active=False)
                if asset_id is None
                else dict([one] if one else ())
            )
            search = search._replace(uris=[u for u, a in among.items() if name.matches(a.name)])
        stored, total = asset_search.find(db, search, catalog.sight, order, page)
        return Listed(catalog.events(stored), total)


def list_events_of_run(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str
) -> list[Event]:
    """List the updates that have started a run. A hidden DAG is not named as the source of one."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        run = find_run(db, caller, dag_id, run_id)
        return Catalog(db, caller).events(asset_search.taken_by(db, run.pk))


def list_queued(
    cluster: Cluster,
    caller: Principal,
    dag_id: str | None,
    asset: AssetName | None,
    before: datetime | None,
) -> list[QueuedUpdate]:
    """List the updates that wait until the rest of a DAG's condition is met, or it has room."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        if dag_id is not None:
            dag_access.require(db, caller, Right.READ, dag_id)
        catalog = Catalog(db, caller)
        waiting = catalog.queued(dag_id, asset, before)
        numbers = asset_ids.ensure(db, {f"uri:{each.uri}": each.since for each in waiting})
        found = []
        for waiter, uri, since in waiting:
            spec = cluster.graphs.get(db, dags.get(db, waiter).dag_version_id).spec
            shown = uri if uri in catalog.named else asset_search.shown_uri(db, uri)
            number = numbers[f"uri:{uri}"].id
            found.append(QueuedUpdate(waiter, spec.display_name or waiter, number, shown, since))
        return found
