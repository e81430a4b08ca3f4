"""Changing what an asset has set going: adding an update, and dropping those that wait."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.wording import listed
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.dags import assets
from orchestrator.services.dags.asset_queries import AssetName, Catalog, Event
from orchestrator.store.access import audit
from orchestrator.store.runs import asset_search
from orchestrator.store.runs.asset_search import StoredEvent


def add_event(
    cluster: Cluster,
    caller: Principal,
    asset: AssetName,
    extra: Mapping[str, Any],
    consumer_teams: Collection[str] | None,
) -> Event:
    """Announce an update as `assets.update` does, perhaps for the DAGs of only some teams."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        uri = Catalog(db, caller).get(asset)[1].uri
    updated = assets.update(cluster, caller, uri, extra, consumer_teams)
    with cluster.database.connect() as db:
        return Catalog(db, caller).events([StoredEvent(updated.event_id, updated.event)])[0]


def find_producer(cluster: Cluster, caller: Principal, asset: AssetName) -> str:
    """Return the id of the one DAG whose run would update an asset."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        _, found = Catalog(db, caller).get(asset)
    producers = sorted({mention.dag_id for mention in found.mentions if mention.writes})
    if not producers:
        raise NotFound(f"No DAG has the asset {found.name!r} as an outlet.")
    if len(producers) > 1:
        raise Conflict(f"Several DAGs update {found.name!r}. Trigger {listed(producers, 'or')}.")
    return producers[0]


def drop_queued(
    cluster: Cluster,
    caller: Principal,
    dag_id: str | None,
    asset: AssetName | None,
    before: datetime | None,
) -> None:
    """Drop all that `list_queued` finds. It needs the right to change each of those DAGs' runs."""
    caller.require(Role.OPERATOR)
    with cluster.database.transaction() as db:
        if dag_id is not None:
            dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        if not (found := Catalog(db, caller).queued(dag_id, asset, before)):
            raise NotFound("No such update waits for a run.")
        for waiting in found:
            dag_access.require(db, caller, Right.CHANGE_RUNS, waiting.dag_id)
            asset_search.unqueue(db, waiting)
            shown = asset_search.shown_uri(db, waiting.uri)
            audit.record(db, caller.name, "drop queued updates", waiting.dag_id, shown)
