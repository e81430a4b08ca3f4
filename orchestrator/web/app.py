"""Putting the server together: its routes, and how each kind of error becomes a response."""

from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.routing import Route

from orchestrator.protocol.cluster import wire
from orchestrator.services.context import Cluster
from orchestrator.web.airflow_api import mount
from orchestrator.web.api import router as api
from orchestrator.web.auth import addresses, openid_provider
from orchestrator.web.auth.root_path import RootPath, require_distinct
from orchestrator.web.json_bodies import AsciiJson
from orchestrator.web.monitoring import health, metrics
from orchestrator.web.pages.page_request import render_bare, wants_page
from orchestrator.web.pages.routes import (
    api_docs,
    approvals,
    assets,
    backfills,
    code,
    dags,
    dependencies,
    docs,
    graph,
    grid,
    login,
    login_handover,
    overview,
    runs,
    settings,
    single_sign_on,
    task_log,
    task_panel,
    timeline,
    trigger,
)
from orchestrator.web.pages.routes import cluster as cluster_pages
from orchestrator.web.size_limit import SizeLimit

_LOGINS = (login, single_sign_on, login_handover)
_PAGES = (
    *(overview, runs, api_docs, dags, graph, grid, timeline, code, task_panel, task_log),
    *(docs, trigger, backfills, approvals, assets, dependencies, cluster_pages, settings),
)
# Every route of the server but those of Airflow's API, by the prefix of its path.
ROUTERS = {
    api.PREFIX: api.ROUTERS,
    "": [module.router for module in (health, metrics, *_LOGINS, *_PAGES)],
}


def create_app(cluster: Cluster, root: str = "") -> FastAPI:
    """`root` is the path under which a proxy serves us."""
    require_distinct(root, _paths())
    # FastAPI's own documentation pages fetch scripts from the internet, and need no token.
    app = FastAPI(title="orchestrator", version=version("orchestrator"), openapi_url=None)
    app.router.redirect_slashes = False  # its redirects name the host, which a proxy may hide
    app.state.cluster = cluster
    app.state.routers = ROUTERS
    app.state.provider = openid_provider.from_settings()
    app.state.metrics = metrics.Metrics(cluster)
    for prefix, routers in ROUTERS.items():
        for router in routers:
            app.include_router(router, prefix=prefix)
    app.mount(mount.PREFIX, mount.AirflowApi(cluster))
    for kind, status in wire.COMMON_STATUSES.items():
        app.add_exception_handler(kind, _answer_with(status))
    app.add_exception_handler(RequestValidationError, _answer_invalid)
    app.add_exception_handler(HTTPException, _answer_refused)
    app.add_middleware(SizeLimit)
    app.add_middleware(RootPath, root=root)
    return app


def _paths() -> Iterator[str]:
    yield wire.PATH
    for prefix, routers in ROUTERS.items():
        for router in routers:
            yield from (prefix + route.path for route in router.routes if isinstance(route, Route))


def _answer_with(status: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def answer(request: Request, error: Exception) -> Response:
        return _problem(request, status, str(error))

    return answer


async def _answer_refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    is_no_route = error.status_code == 404
    if is_no_route and (path := request.scope["path"]).endswith("/"):
        target = f"{quote(path.rstrip('/'))}?{request.url.query}".rstrip("?")
        return RedirectResponse(addresses.on_this_server(request, target), 307)
    detail = f"There is nothing at {request.url.path[:200]}." if is_no_route else error.detail
    response = _problem(request, error.status_code, detail)
    response.headers.update(error.headers or {})
    return response


def _problem(request: Request, status: int, detail: str) -> Response:
    """An error as a page for a browser, and as JSON for anything else."""
    if wants_page(request):
        return render_bare(request, "problem.html", status, detail=detail, code=status)
    return AsciiJson({"detail": detail}, status)


async def _answer_invalid(request: Request, error: Exception) -> Response:
    """Answer a malformed request in one sentence, with no echo of what may be a password."""
    assert isinstance(error, RequestValidationError)
    if isinstance(error.body, bytes):
        return AsciiJson({"detail": "Send JSON, with Content-Type: application/json."}, 422)
    problems = (
        f"{'.'.join(map(str, problem['loc'][1:])) or problem['loc'][0]}: {problem['msg']}"
        for problem in error.errors()[:5]
    )
    return _problem(request, 422, f"{'; '.join(problems)}.")
