"""The OpenAPI document, and the page that shows it."""

from fastapi import APIRouter, Response

from orchestrator.web.auth import addresses
from orchestrator.web.json_bodies import AsciiJson
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


@router.get("/api/v1/openapi.json")
def openapi(request: PageRequestDep) -> Response:
    root = addresses.root_path(request.http)
    return AsciiJson(request.http.app.openapi() | ({"servers": [{"url": root}]} if root else {}))


@router.get("/api/v1/docs")
def api_page(request: PageRequestDep) -> Response:
    return request.render("api.html", api=request.http.app.openapi())
