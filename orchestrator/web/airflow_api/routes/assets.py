"""Assets, their aliases and their events. Version 1 names one by its URI, and 2 by its number."""

from datetime import datetime
from typing import Any

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.listing import Pattern, Range, ordered
from orchestrator.services.dags import asset_changes, asset_queries
from orchestrator.services.dags.asset_queries import AssetName, AssetSearch, EventSearch
from orchestrator.services.runs import run_search
from orchestrator.services.runs.triggering import Dated
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import AwareMoment, Integer, Parameters
from orchestrator.web.airflow_api.routes.runs import NO_PARTITIONS, TriggerV2
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.airflow_api.views.assets import (
    asset_view,
    event_view,
    events_view,
    queued_view,
)
from orchestrator.web.airflow_api.views.runs import run_view
from orchestrator.web.json_bodies import Body

routes = Routes()

_NO_PARTITIONS = f"`partition_key` cannot be applied: {NO_PARTITIONS}"
_SOURCE = ("dag_id", "run_id", "task_id", "map_index")
_EVENT_ORDER = {"timestamp": "at", **{f"source_{name}": name for name in _SOURCE}}


@routes.get("/datasets", V1)
@routes.get("/assets", V2)
def list_assets(call: Call, query: Parameters) -> Json:
    with query:
        page = query.page()
        order = query.order(("id", "name", "uri", "created_at", "updated_at"), "id")
        search = AssetSearch(
            name=Pattern() if call.v1 else query.pattern("name", alternatives=False),
            uri=query.pattern("uri", alternatives=False),
            dag_ids={part for each in query.many("dag_ids", str) for part in each.split(",")},
            only_active=not call.v1 and query.one("only_active", bool, True),
        )
    found = asset_queries.list_assets(call.cluster, call.caller, search, order, page)
    views = [asset_view(call.version, each) for each in found.items]
    return {"datasets" if call.v1 else "assets": views, "total_entries": found.total}


@routes.get("/datasets/{asset:path}", V1)
@routes.get("/assets/{asset:int}", V2)
def get_asset(call: Call, asset: AssetName) -> Json:
    return asset_view(call.version, asset_queries.get_asset(call.cluster, call.caller, asset))


@routes.get("/assets/aliases", V2)
def list_aliases(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(("id", "name"), "id")
        names = query.pattern("name", alternatives=False)
    every = asset_queries.list_aliases(call.cluster, call.caller)
    found = page.of(ordered((alias for alias in every if names.matches(alias.name)), order))
    return {"asset_aliases": [each._asdict() for each in found.items], "total_entries": found.total}


@routes.get("/assets/aliases/{alias_id:int}", V2)
def get_alias(call: Call, alias_id: int) -> Json:
    for alias in asset_queries.list_aliases(call.cluster, call.caller):
        if alias.id == alias_id:
            return alias._asdict()
    raise NotFound(f"There is no asset alias {alias_id}.")


@routes.get("/datasets/events", V1)
@routes.get("/assets/events", V2)
def list_events(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(_EVENT_ORDER, "timestamp")
        asset_id = query.one("dataset_id" if call.v1 else "asset_id", int)
        names = Pattern() if call.v1 else query.pattern("name", alternatives=False)
        search = EventSearch(
            dag_id=query.one("source_dag_id", str),
            run_id=query.one("source_run_id", str),
            task_id=query.one("source_task_id", str),
            map_index=query.one("source_map_index", int),
            at=Range() if call.v1 else query.range("timestamp"),
        )
    found = asset_queries.list_events(
        call.cluster, call.caller, asset_id, names, search, order, page
    )
    return events_view(call.version, *found)


@routes.get("/dags/{dag_id}/dagRuns/{run_id}/upstreamDatasetEvents", V1)
@routes.get("/dags/{dag_id}/dagRuns/{run_id}/upstreamAssetEvents", V2)
def list_upstream_events(call: Call, dag_id: str, run_id: str) -> Json:
    found = asset_queries.list_events_of_run(call.cluster, call.caller, dag_id, run_id)
    return events_view(call.version, found, len(found))


class NewEvent1(Body):
    dataset_uri: str
    extra: dict[str, Any] | None = None


class Consumers(Body):
    consumer_teams: list[str] | None = None
    allow_global: bool | None = None  # about DAGs with no team, of which there are none


class NewEvent(Body):
    asset_id: Integer
    extra: dict[str, Any] | None = None
    partition_key: str | None = None
    access_control: Consumers | None = None


@routes.post("/datasets/events", V1)
def create_dataset_event(call: Call) -> Json:
    body = call.body(NewEvent1)
    asset, extra = body.dataset_uri, body.extra or {}
    return event_view(V1, asset_changes.add_event(call.cluster, call.caller, asset, extra, None))


@routes.post("/assets/events", V2)
def create_asset_event(call: Call) -> Json:
    body = call.body(NewEvent)
    if body.partition_key is not None:
        raise BadInput(_NO_PARTITIONS)
    teams = body.access_control.consumer_teams if body.access_control else None
    asset, extra = body.asset_id, body.extra or {}
    return event_view(V2, asset_changes.add_event(call.cluster, call.caller, asset, extra, teams))


class Materialization(TriggerV2):
    logical_date: AwareMoment | None = None


@routes.post("/assets/{asset_id:int}/materialize", V2)
def materialize(call: Call, asset_id: int) -> Json:
    body = Materialization() if call.content in (b"", b"null") else call.body(Materialization)
    if body.partition_key is not None:
        raise BadInput(_NO_PARTITIONS)
    date = body.logical_date or Dated.IF_NEEDED
    request = body.request(run_id=body.dag_run_id, logical_date=date, run_after=body.run_after)
    run = asset_changes.materialize(call.cluster, call.caller, asset_id, request)
    return run_view(V2, run_search.with_code(call.cluster, call.caller, run))


_OF_ASSET_1, _OF_ASSET_2 = "/datasets/queuedEvent/{asset:path}", "/assets/{asset:int}/queuedEvents"
_OF_DAG_1, _OF_DAG_2 = "/dags/{dag_id}/datasets/queuedEvent", "/dags/{dag_id}/assets/queuedEvents"
_OF_BOTH_1, _OF_BOTH_2 = ("/dags/{dag_id}" + path for path in (_OF_ASSET_1, _OF_ASSET_2))


@routes.get(_OF_ASSET_1, V1)
@routes.get(_OF_ASSET_2, V2)
@routes.get(_OF_DAG_1, V1)
@routes.get(_OF_DAG_2, V2)
@routes.get(_OF_BOTH_1, V1)
@routes.get(_OF_BOTH_2, V2)
def get_queued_events(
    call: Call, query: Parameters, dag_id: str | None = None, asset: AssetName | None = None
) -> Json:
    """A DAG and an asset have one at most. In version 1 an empty list is not found."""
    with query:
        before = query.one("before", datetime)
    found = asset_queries.list_queued(call.cluster, call.caller, dag_id, asset, before)
    views, is_one = [queued_view(call.version, each) for each in found], None not in (dag_id, asset)
    if not found and (is_one or call.v1):
        raise NotFound("No such update waits for a run.")
    return views[0] if is_one else {"queued_events": views, "total_entries": len(views)}


@routes.delete(_OF_ASSET_1, V1, status=204)
@routes.delete(_OF_ASSET_2, V2, status=204)
@routes.delete(_OF_DAG_1, V1, status=204)
@routes.delete(_OF_DAG_2, V2, status=204)
@routes.delete(_OF_BOTH_1, V1, status=204)
@routes.delete(_OF_BOTH_2, V2, status=204)
def delete_queued_events(
    call: Call, query: Parameters, dag_id: str | None = None, asset: AssetName | None = None
) -> None:
    with query:
        before = query.one("before", datetime)
    asset_changes.drop_queued(call.cluster, call.caller, dag_id, asset, before)
