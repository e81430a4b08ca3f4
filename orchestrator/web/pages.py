"""Pages for a browser: the login, DAGs, runs, logs and the API's description. All only read."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import parse_qs, quote, urlencode

import jinja2
from fastapi import APIRouter, Cookie, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from orchestrator.core.instance import instance_name
from orchestrator.core.protocol import UNMAPPED, FindRuns
from orchestrator.store import dags, instances, logs, reports, runs, tokens
from orchestrator.web.api.dags import dag_view
from orchestrator.web.api.runs import find_run
from orchestrator.web.api.tasks import Attempt, MapIndex, find_instance
from orchestrator.web.services import AsciiJson, Bearer, Cluster, Paging, identify

router = APIRouter(include_in_schema=False)

_COOKIE = "orchestrator_token"
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("orchestrator.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_STYLE = _templates.get_template("style.css").render()
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _page(template: str, status: int = 200, **values: Any) -> Response:
    html = _templates.get_template(template).render(style=_STYLE, **values)
    return HTMLResponse(html, status, _HEADERS)


def _visitor(
    request: Request,
    cluster: Cluster,
    bearer: Bearer,
    cookie: Annotated[str | None, Cookie(alias=_COOKIE)] = None,
) -> tokens.Token:
    if visitor := identify(cluster, bearer.credentials if bearer else cookie):
        return visitor
    if "text/html" not in request.headers.get("accept", ""):
        raise HTTPException(401, "A token is needed.", {"WWW-Authenticate": "Bearer"})
    here = f"{quote(request.url.path)}?{request.url.query}".rstrip("?")
    raise HTTPException(303, headers={"Location": f"/login?{urlencode({'next': here})}"})


Visitor = Annotated[tokens.Token, Depends(_visitor)]


@router.get("/login")
def login_form(next: str = "/") -> Response:
    return _page("login.html", next=next, refused=False)


@router.post("/login")
async def login(request: Request, cluster: Cluster) -> Response:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Log in on this server's own page.")
    form = {
        key: values[0] for key, values in parse_qs((await request.body()).decode("latin-1")).items()
    }
    secret, target = form.get("token", "").strip(), form.get("next", "/")
    if not await run_in_threadpool(identify, cluster, secret):
        return _page("login.html", 401, next=target, refused=True)
    # One leading slash and no more keeps it on this server.
    response = RedirectResponse("/" + target.lstrip("/\\"), 303)
    secure = request.url.scheme == "https"
    response.set_cookie(_COOKIE, secret, httponly=True, samesite="lax", secure=secure)
    return response


@router.get("/")
def dags_page(cluster: Cluster, _: Visitor) -> Response:
    with cluster.database.connect() as db:
        return _page("dags.html", dags=[dag_view(dag) for dag in dags.list_all(db) if dag.present])


@router.get("/dags/{dag_id}")
def runs_page(cluster: Cluster, _: Visitor, page: Paging, dag_id: str) -> Response:
    with cluster.database.connect() as db:
        dag = dag_view(dags.get(db, dag_id))
        found = runs.find(db, FindRuns(dag_ids=(dag_id,), limit=page.limit), page.offset)
    return _page("runs.html", dag=dag, page=page, runs=[reports.run_summary(run) for run in found])


@router.get("/dags/{dag_id}/runs/{run_id}")
def run_page(cluster: Cluster, _: Visitor, dag_id: str, run_id: str) -> Response:
    with cluster.database.connect() as db:
        run = find_run(db, dag_id, run_id)
        tasks = [(instance_name(r.task_id, r.map_index), r) for r in instances.of_run(db, run.pk)]
    return _page("run.html", run=reports.run_summary(run), tasks=tasks)


@router.get("/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/log")
def log_page(
    cluster: Cluster,
    _: Visitor,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
) -> Response:
    """Where `ti.log_url` leads."""
    with cluster.database.connect() as db:
        row = find_instance(cluster, db, find_run(db, dag_id, run_id), task_id, map_index)

    def chunks() -> Iterator[bytes]:
        page = logs.Page(b"", 0, True)
        while row and page.full:
            with cluster.database.connect() as db:
                page = logs.read(db, row.id, attempt or row.tries, page.cursor)
            yield page.data

    return StreamingResponse(chunks(), media_type="text/plain", headers=_HEADERS)


@router.get("/api/v1/openapi.json")
def openapi(request: Request, _: Visitor) -> Response:
    return AsciiJson(request.app.openapi())


@router.get("/api/v1/docs")
def api_page(request: Request, _: Visitor) -> Response:
    return _page("api.html", api=request.app.openapi())
