"""Logging in and out, and what every page needs besides."""

from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from orchestrator.web import sessions
from orchestrator.web.pages import assets
from orchestrator.web.pages.visit import HEADERS, Visit, render_bare
from orchestrator.web.services import NOT_OWN_PAGE, AsciiJson, Cluster, Services, identify

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login_form(request: Request, cluster: Cluster, next: str = "/", ticket: str = "") -> Response:
    if not ticket:
        return render_bare(request, "login.html", 200, next=next, refusal=None)
    # A link that has expired still works for a browser that is logged in.
    secret = sessions.TICKET.secret_in(cluster.cipher, ticket)
    secret = secret or sessions.secret_of(request, cluster.cipher)
    refusal = "That link has expired. `orchestrator ui` prints a new one."
    return _admit(request, cluster, secret or "", next, refusal)


@router.post("/login")
async def login(request: Request, cluster: Cluster) -> Response:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Log in on this server's own page.")
    form = dict(parse_qsl((await request.body()).decode("latin-1")))
    secret, target = form.get("token", "").strip(), form.get("next", "/")
    refusal = "That token is unknown, expired or revoked."
    return await run_in_threadpool(_admit, request, cluster, secret, target, refusal)


def _admit(request: Request, cluster: Services, secret: str, target: str, refusal: str) -> Response:
    if not identify(cluster, secret):
        return render_bare(request, "login.html", 401, next=target, refusal=refusal)
    # One leading slash and no more keeps it on this server.
    response = RedirectResponse("/" + target.lstrip("/\\"), 303, HEADERS)
    sessions.begin(request, response, cluster.cipher, secret)
    return response


@router.post("/logout")
def logout(visit: Visit) -> Response:
    if not sessions.is_from_own_page(visit.request):
        raise HTTPException(403, NOT_OWN_PAGE)
    response = Response(None, 204)
    sessions.end(visit.request, response)
    return response


@router.get("/static/{edition}/{name}")
def static_file(_: Visit, edition: str, name: str) -> Response:
    return assets.serve(name)


@router.get("/api/v1/openapi.json")
def openapi(visit: Visit) -> Response:
    return AsciiJson(visit.request.app.openapi())


@router.get("/api/v1/docs")
def api_page(visit: Visit) -> Response:
    return visit.page("api.html", api=visit.request.app.openapi())
