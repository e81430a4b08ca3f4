"""The routes by which `orchestrator login` and Flower get a session from a browser's login."""

import hmac
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import Field

from orchestrator.config import settings
from orchestrator.core import group_roles
from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.json_views import iso
from orchestrator.services.access import handover
from orchestrator.web.auth import addresses, openid_provider, session_cookie
from orchestrator.web.auth.callers import NOT_OWN_PAGE, BearerDep
from orchestrator.web.auth.openid_provider import ProviderDep
from orchestrator.web.dependencies import ClusterDep, FormDep
from orchestrator.web.json_bodies import AsciiJson, Body
from orchestrator.web.pages import login_page
from orchestrator.web.pages.flower_link import flower_url
from orchestrator.web.pages.page_request import HEADERS, PageRequest, PageRequestDep, render_bare

router = APIRouter(include_in_schema=False)

_Challenge = Annotated[str, Query(pattern="^[0-9a-f]{64}$")]
_Port = Annotated[int | None, Query(ge=1024, le=65535)]


def _browser(request: PageRequestDep, bearer: BearerDep) -> PageRequest:
    if bearer:
        raise HTTPException(403, "Open this in a browser.")
    return request


_Browser = Annotated[PageRequest, Depends(_browser)]


@router.get("/login/provider")
async def describe_login(request: Request) -> Response:
    """Whether the cluster has single sign-on, and the address at which browsers reach it."""
    has_provider = openid_provider.is_configured(request)
    return AsciiJson({"single_sign_on": has_provider, "public_url": addresses.public_url(request)})


@router.get("/login/cli")
def ask_about_commands(
    _: ProviderDep, request: _Browser, challenge: _Challenge, port: _Port = None
) -> Response:
    """Anyone can send a link to this page, so it gives out nothing until a button is pressed."""
    handover.require_person(request.caller)
    response = _commands_page(request, port=port, code=None)
    if port:
        login_page.let_forms_lead_to(response, f"http://127.0.0.1:{port}")
    return response


@router.post("/login/cli")
def hand_to_commands(
    _: ProviderDep,
    cluster: ClusterDep,
    request: _Browser,
    form: FormDep,
    challenge: _Challenge,
    port: _Port = None,
) -> Response:
    """Send a code to this computer's loopback or show it, but never to whoever made the link."""
    proof = session_cookie.csrf_token(request.http)
    if not hmac.compare_digest(form.get("csrf", "").encode(), proof.encode()):
        raise HTTPException(403, NOT_OWN_PAGE)
    code = handover.code_for_commands(cluster.database, request.caller, challenge)
    if port and form.get("deliver") == "loopback":
        return login_page.redirect(f"http://127.0.0.1:{port}/?code={code}")
    return _commands_page(request, port=None, code=code)


def _commands_page(request: PageRequest, port: int | None, code: str | None) -> Response:
    return render_bare(
        request.http,
        "login_cli.html",
        200,
        name=request.caller.name.removeprefix(group_roles.PERSON_PREFIX),
        csrf=session_cookie.csrf_token(request.http),
        port=port,
        code=code,
    )


@router.get("/login/flower")
def hand_to_flower(
    cluster: ClusterDep, request: _Browser, challenge: _Challenge, at: str = ""
) -> Response:
    """Return the browser to Flower with a code. `at` is where Flower believes that it is."""
    flower = (
        (flower_url(request.http) or _flower_on_this_host(request.http, at)).strip().rstrip("/")
    )
    browser = session_cookie.secret_of(request.http)
    code = handover.code_for_flower(cluster.database, request.caller, browser, challenge)
    query = urlencode({"code": code, "challenge": challenge})
    return login_page.redirect(f"{flower}/login/callback?{query}")


def _flower_on_this_host(request: Request, at: str) -> str:
    """Take only the port from `at`. Every port of this host is sent our cookie anyway."""
    try:
        claimed = urlsplit(at)
        if claimed.hostname == request.url.hostname and claimed.port and not claimed.path:
            return str(request.url.replace(port=claimed.port, path="", query=""))
    except ValueError:
        pass
    raise BadInput(f"The server does not know Flower's address. Set {settings.FLOWER_URL} for it.")


_Secret = Annotated[str, Field(max_length=200)]


class Redemption(Body):
    code: _Secret
    verifier: _Secret


@router.post("/login/redeem")
def redeem(cluster: ClusterDep, body: Redemption) -> Response:
    secret, owner, expires_at = handover.redeem(cluster.database, body.code, body.verifier)
    session = {
        "secret": secret,
        "name": owner.name,
        "roles": group_roles.describe(owner.grants),
        "expires_at": iso(expires_at),
    }
    return AsciiJson(session, headers=HEADERS)


class FlowerRequest(Body):
    secret: _Secret
    action: Annotated[str | None, Field(max_length=500)] = None


@router.post("/login/flower/check")
def check_for_flower(cluster: ClusterDep, body: FlowerRequest) -> Response:
    """Flower asks this before it serves a request."""
    if (owner := handover.admit_to_flower(cluster.database, body.secret, body.action)) is None:
        raise HTTPException(401, "The token or login is unknown, expired or revoked.")
    return AsciiJson({"name": owner.name})


class FlowerNote(Body):
    key: _Secret


@router.post("/login/flower/note")
def note_for_flower(cluster: ClusterDep, body: FlowerNote) -> Response:
    """Flower calls this for someone who came with its own password, and so has no token."""
    handover.record_flower_note(cluster, body.key)
    return AsciiJson({})
