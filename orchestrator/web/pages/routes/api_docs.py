"""The OpenAPI document, and the page that shows it."""

from itertools import chain
from urllib.parse import quote

from fastapi import APIRouter, Response

from orchestrator.web.auth import addresses
from orchestrator.web.json_bodies import AsciiJson
from orchestrator.web.pages import api_reference
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.paged import Words

router = APIRouter(include_in_schema=False)


@router.get("/api/v1/openapi.json")
def openapi(request: PageRequestDep) -> Response:
    root = addresses.root_path(request.http)
    return AsciiJson(
        api_reference.document(request.http.app) | ({"servers": [{"url": root}]} if root else {})
    )


@router.get("/api/v1/docs")
def api_page(request: PageRequestDep, search: Words = "") -> Response:
    api, shape = api_reference.document(request.http.app), f"words={quote(search)}"
    is_held = request.shape_held == shape
    topics = {} if is_held else api_reference.search(api, search)
    return request.render(
        "api.html",
        shape=shape,
        is_held=is_held,
        topics=topics,
        types=api_reference.types_in(api, chain(*topics.values())),
        schemas=api["components"]["schemas"],
    )
