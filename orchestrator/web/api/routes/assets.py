"""Assets, their watchers, and updates from outside."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.reporting.json_views import iso
from orchestrator.services.dags import assets
from orchestrator.web.auth.callers import Operator, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(prefix="/assets", tags=["assets"])


class WatcherView(TypedDict):
    name: str
    trigger: str
    dag_id: str
    queue: str
    status: str
    worker: str | None
    failures: int
    error: str | None
    retry_at: str | None


class AssetView(TypedDict):
    uri: str
    name: str
    producers: list[str]
    consumers: list[str]
    updated_at: str | None
    watchers: list[WatcherView]


class AssetDetail(AssetView):
    logs: dict[str, str]


class Update(Body):
    uri: Annotated[str, Field(description="The asset's URI, or its name.")]
    extra: dict[str, Any] = Field({}, description="What consumers find in the event's `extra`.")


class UpdateView(TypedDict):
    uri: str
    name: str
    at: str
    consumers: list[str]
    paused: list[str]
    not_allowed: list[str]


@router.get("")
def list_assets(cluster: ClusterDep, caller: Viewer, paging: PagingDep) -> list[AssetView]:
    """Lists the assets that current DAGs name, by URI."""
    found = assets.list_assets(cluster, caller, limit=paging.limit, offset=paging.offset)
    return [_view(each) for each in found]


@router.get("/detail")
def show_asset(cluster: ClusterDep, caller: Viewer, uri: str) -> AssetDetail:
    """Returns an asset, by its URI or its name, with the end of each watcher's log."""
    asset = assets.get_asset(cluster, caller, uri)
    return {**_view(asset), "logs": {each.name: each.log for each, _ in asset.watchers if each.log}}


@router.post("/updates", status_code=201)
def update_asset(cluster: ClusterDep, caller: Operator, body: Update) -> UpdateView:
    """Announces an update of an asset, as a task with this outlet does.

    It reaches `consumers`. It misses those that are `paused`, and, unless the caller may trigger
    a DAG that produces the asset, those that they are `not_allowed` to trigger.
    """
    event, _, reached, paused, not_allowed = assets.update(cluster, caller, body.uri, body.extra)
    return {
        "uri": event.update.uri,
        "name": event.update.name,
        "at": iso(event.at),
        "consumers": reached,
        "paused": paused,
        "not_allowed": not_allowed,
    }


def _view(asset: assets.AssetOverview) -> AssetView:
    return {
        "uri": asset.uri,
        "name": asset.name,
        "producers": asset.producers,
        "consumers": asset.consumers,
        "updated_at": iso(asset.updated_at),
        "watchers": [
            {
                "name": each.name,
                "trigger": each.trigger,
                "dag_id": each.dag_id,
                "queue": each.queue,
                "status": status,
                "worker": each.worker,
                "failures": each.failures,
                "error": each.error,
                "retry_at": iso(each.not_before) if each.failures and not each.worker else None,
            }
            for each, status in asset.watchers
        ],
    }
