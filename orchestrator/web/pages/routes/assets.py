"""The list of assets and their watchers."""

from fastapi import APIRouter, Response

from orchestrator.services.dags import assets
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


@router.get("/assets")
def assets_page(cluster: ClusterDep, request: PageRequestDep, paging: PagingDep) -> Response:
    found = assets.list_assets(cluster, request.caller, limit=paging.limit, offset=paging.offset)
    return request.render("assets.html", page=paging, records=found)
