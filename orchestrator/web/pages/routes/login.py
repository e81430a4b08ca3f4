"""Logging in and out, and the style sheets and scripts that a login gives access to."""

from fastapi import APIRouter, HTTPException, Request, Response

from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal
from orchestrator.services.access import authentication, people
from orchestrator.services.context import Cluster
from orchestrator.web.auth import addresses, session_cookie
from orchestrator.web.auth.callers import NOT_OWN_PAGE, Admin, BearerDep, identify
from orchestrator.web.dependencies import ClusterDep, FormDep
from orchestrator.web.json_bodies import Body
from orchestrator.web.pages import login_page, static_files
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login_form(
    request: Request, cluster: ClusterDep, next: str = "/", ticket: str = ""
) -> Response:
    if not ticket:
        return login_page.render(request, 200, next)
    if caller := authentication.identify_by_link(cluster.database, ticket):
        return _log_in(request, cluster, caller, next, "a link")
    if identify(cluster, request, None):  # its own browser has opened it again
        return login_page.redirect(addresses.on_this_server(request, next))
    refusal = "That link has expired, or has been used. `orchestrator ui` prints a new one."
    return login_page.render(request, 401, next, refusal)


@router.post("/login")
def login(request: Request, cluster: ClusterDep, form: FormDep) -> Response:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "Log in on this server's own page.")
    token, target = form.get("token", "").strip(), form.get("next", "/")
    if caller := authentication.identify_by_token(cluster.database, token):
        return _log_in(request, cluster, caller, target, "a token")
    return login_page.render(request, 401, target, "That token is unknown, expired or revoked.")


def _log_in(
    request: Request, cluster: Cluster, caller: Principal, target: str, means: str
) -> Response:
    replacing = session_cookie.secret_of(request)
    try:
        secret = authentication.start_session(cluster.database, caller, replacing, means)
    except Forbidden as refusal:
        return login_page.render(request, 403, target, str(refusal))
    return login_page.enter(request, secret, target)


@router.post("/logout")
def logout(cluster: ClusterDep, request: PageRequestDep, bearer: BearerDep) -> Response:
    response = Response(None, 204)
    if bearer and request.caller.login_id is not None:  # `orchestrator logout`
        authentication.end_session(cluster.database, bearer.credentials)
        return response
    if not session_cookie.is_from_any_page(request.http):
        raise HTTPException(403, NOT_OWN_PAGE)
    authentication.end_session(cluster.database, session_cookie.secret_of(request.http))
    session_cookie.delete_cookie(request.http, response)
    return response


class Person(Body):
    name: str


@router.post("/logout/person", status_code=204)
def log_out_person(cluster: ClusterDep, caller: Admin, body: Person) -> None:
    people.log_out(cluster.database, caller, body.name)


@router.get("/static/{edition}/{name}")
def static_file(_: PageRequestDep, edition: str, name: str) -> Response:
    return static_files.serve(name)
