"""Logging in and out, and what every page needs besides."""

from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from orchestrator.store.access import sessions as stored_sessions
from orchestrator.store.access import tokens
from orchestrator.web.auth import session_cookie
from orchestrator.web.dependencies import NOT_OWN_PAGE, AsciiJson, Cluster, Services, identify
from orchestrator.web.pages import static_files
from orchestrator.web.pages.page_request import HEADERS, Visit, render_bare

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login_form(request: Request, cluster: Cluster, next: str = "/", ticket: str = "") -> Response:
    if not ticket:
        return render_bare(request, "login.html", 200, next=next, refusal=None)
    with cluster.database.connect() as db:
        token = stored_sessions.use_link(db, ticket)
    if token is None and identify(cluster, request, None):  # its own browser has opened it again
        return _go_to(next)
    refusal = "That link has expired, or has been used. `orchestrator ui` prints a new one."
    return _admit(request, cluster, token, next, refusal)


@router.post("/login")
async def login(request: Request, cluster: Cluster) -> Response:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Log in on this server's own page.")
    form = dict(parse_qsl((await request.body()).decode("latin-1")))

    def admit() -> Response:
        with cluster.database.connect() as db:
            token = tokens.verify(db, form.get("token", "").strip())
        refusal = "That token is unknown, expired or revoked."
        return _admit(request, cluster, token, form.get("next", "/"), refusal)

    return await run_in_threadpool(admit)


def _admit(
    request: Request, cluster: Services, token: tokens.Token | None, target: str, refusal: str
) -> Response:
    if token is None:
        return render_bare(request, "login.html", 401, next=target, refusal=refusal)
    with cluster.database.connect() as db:
        stored_sessions.end(
            db, session_cookie.secret_of(request)
        )  # nobody could log out of it any more
        secret = stored_sessions.create(db, token)
    response = _go_to(target)
    session_cookie.set_cookie(request, response, secret)
    return response


def _go_to(target: str) -> Response:
    # One leading slash and no more keeps it on this server.
    return RedirectResponse("/" + target.lstrip("/\\"), 303, HEADERS)


@router.post("/logout")
def logout(cluster: Cluster, visit: Visit) -> Response:
    if not session_cookie.is_from_any_page(visit.request):
        raise HTTPException(403, NOT_OWN_PAGE)
    with cluster.database.connect() as db:
        stored_sessions.end(db, session_cookie.secret_of(visit.request))
    response = Response(None, 204)
    session_cookie.delete_cookie(visit.request, response)
    return response


@router.get("/static/{edition}/{name}")
def static_file(_: Visit, edition: str, name: str) -> Response:
    return static_files.serve(name)


@router.get("/api/v1/openapi.json")
def openapi(visit: Visit) -> Response:
    return AsciiJson(visit.request.app.openapi())


@router.get("/api/v1/docs")
def api_page(visit: Visit) -> Response:
    return visit.page("api.html", api=visit.request.app.openapi())
