"""Updating an asset, by an event or by a run of its DAG, and dropping the updates that wait."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.runs.searches import MATERIALIZATION
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import TriggeredBy
from orchestrator.core.wording import listed
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.dags import assets
from orchestrator.services.dags.asset_queries import Asset, AssetName, Catalog, Event
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store.access import audit
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import asset_search, runs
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


def materialize(
    cluster: Cluster, caller: Principal, asset: AssetName, request: RunRequest
) -> runs.Run:
    """Start a run of the one DAG that updates an asset. It is a manual run, triggered by that."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        _, found = Catalog(db, caller).get(asset)
        run_id = f"{MATERIALIZATION}__{(request.run_after or current_time(db)).isoformat()}"
    request = replace(request, run_id=request.run_id or run_id, triggered_by=TriggeredBy.ASSET)
    purpose = f"to materialize {found.name}"
    return triggering.trigger_run(
        cluster, caller, _producer_of(found), request, allowed_as=MATERIALIZATION, purpose=purpose
    )


def _producer_of(asset: Asset) -> str:
    producers = sorted({mention.dag_id for mention in asset.mentions if mention.writes})
    if not producers:
        raise NotFound(f"No DAG has the asset {asset.name!r} as an outlet.")
    if len(producers) > 1:
        raise Conflict(f"Several DAGs update {asset.name!r}. Trigger {listed(producers, 'or')}.")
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
            audit.record(
                db, caller.name, "drop queued updates", audit.Subject(waiting.dag_id), shown
            )
