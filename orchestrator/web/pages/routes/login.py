"""Logging in and out, and the style sheets and scripts that a login gives access to."""

from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from orchestrator.core.permissions import Principal
from orchestrator.services.access import authentication
from orchestrator.services.context import Cluster
from orchestrator.web.auth import session_cookie
from orchestrator.web.auth.callers import NOT_OWN_PAGE, identify
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages import static_files
from orchestrator.web.pages.page_request import HEADERS, PageRequestDep, render_bare

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login_form(
    request: Request, cluster: ClusterDep, next: str = "/", ticket: str = ""
) -> Response:
    if not ticket:
        return render_bare(request, "login.html", 200, next=next, refusal=None)
    caller = authentication.identify_by_link(cluster.database, ticket)
    if caller is None and identify(cluster, request, None):  # its own browser has opened it again
        return _redirect(next)
    refusal = "That link has expired, or has been used. `orchestrator ui` prints a new one."
    return _log_in(request, cluster, caller, next, refusal)


@router.post("/login")
async def login(request: Request, cluster: ClusterDep) -> Response:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Log in on this server's own page.")
    form = dict(parse_qsl((await request.body()).decode("latin-1")))

    def check_token() -> Response:
        caller = authentication.identify_by_token(cluster.database, form.get("token", "").strip())
        refusal = "That token is unknown, expired or revoked."
        return _log_in(request, cluster, caller, form.get("next", "/"), refusal)

    return await run_in_threadpool(check_token)


def _log_in(
    request: Request, cluster: Cluster, caller: Principal | None, target: str, refusal: str
) -> Response:
    """Start a session and go on to `target`, or without a caller show the form with `refusal`."""
    if caller is None:
        return render_bare(request, "login.html", 401, next=target, refusal=refusal)
    secret = authentication.start_session(
        cluster.database, caller, session_cookie.secret_of(request)
    )
    response = _redirect(target)
    session_cookie.set_cookie(request, response, secret)
    return response


def _redirect(target: str) -> Response:
    # One leading slash and no more keeps it on this server.
    return RedirectResponse("/" + target.lstrip("/\\"), 303, HEADERS)


@router.post("/logout")
def logout(cluster: ClusterDep, request: PageRequestDep) -> Response:
    if not session_cookie.is_from_any_page(request.http):
        raise HTTPException(403, NOT_OWN_PAGE)
    authentication.end_session(cluster.database, session_cookie.secret_of(request.http))
    response = Response(None, 204)
    session_cookie.delete_cookie(request.http, response)
    return response


@router.get("/static/{edition}/{name}")
def static_file(_: PageRequestDep, edition: str, name: str) -> Response:
    return static_files.serve(name)
