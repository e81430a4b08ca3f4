"""The list of assets, and the page of one."""

import json
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.responses import RedirectResponse

from orchestrator.core.listing import Page
from orchestrator.services.dags import asset_browsing
from orchestrator.web.auth import addresses
from orchestrator.web.dependencies import ClusterDep, Paging, PagingDep
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


@router.get("/assets")
def assets_page(
    cluster: ClusterDep, request: PageRequestDep, paging: PagingDep, search: str = ""
) -> Response:
    found = asset_browsing.search(cluster, request.caller, search.split())
    shown = paging.within(len(found))
    return request.render(
        "assets.html", entries=shown.of(found), page=shown, total=len(found), search=search
    )


@router.get("/assets/named")
def named_asset(cluster: ClusterDep, request: PageRequestDep, name: str) -> Response:
    """Leads to the page of the asset with this name or URI."""
    number = asset_browsing.number_of(cluster, request.caller, name)
    return RedirectResponse(addresses.on_this_server(request.http, f"/assets/{number}"), 303)


@router.get("/assets/{asset_id}")
def asset_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    paging: PagingDep,
    asset_id: Annotated[int, Path(ge=0, lt=2**63)],
) -> Response:
    def read(part: Paging) -> asset_browsing.Story:
        page = Page(part.limit, part.offset)
        return asset_browsing.get_story(cluster, request.caller, asset_id, page)

    story = read(paging)
    if (shown := paging.within(story.updates.total)) != paging:
        story = read(shown)
    return request.render(
        "asset.html", story=story, page=shown, as_json=partial(json.dumps, ensure_ascii=False)
    )
