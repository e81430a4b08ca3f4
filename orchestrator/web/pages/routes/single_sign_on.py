"""Logging in through the OpenID provider: the way there, and the way back."""

from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from orchestrator.core.errors import Forbidden, Unreachable
from orchestrator.services.access import people
from orchestrator.web.auth import addresses, pending_login, session_cookie
from orchestrator.web.auth.openid_provider import ProviderDep
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages import login_page

router = APIRouter(include_in_schema=False)


@router.get("/login/sso")
async def start(
    request: Request,
    cluster: ClusterDep,
    provider: ProviderDep,
    next: str = "/",
    moved: bool = False,
) -> Response:
    public_url = addresses.public_url(request)
    # The cookie must be set under the name to which the provider returns the browser. Behind a
    # proxy that rewrites Host the names never agree, hence `moved`.
    if urlsplit(public_url).hostname != request.url.hostname and not moved:
        query = urlencode({"next": next, "moved": "true"})
        return login_page.redirect(f"{public_url}/login/sso?{query}")
    login = pending_login.begin(request, next)
    try:
        response = login_page.redirect(await provider.authorization_url(login))
    except Unreachable as problem:
        return login_page.render(request, 503, next, str(problem))
    pending_login.set_cookie(cluster, request, response, login)
    return response


@router.get("/login/sso/callback")
async def finish(
    request: Request,
    cluster: ClusterDep,
    provider: ProviderDep,
    state: str = "",
    code: str = "",
    error: str = "",
    error_description: str = "",
) -> Response:
    try:
        login = pending_login.resume(cluster, request, state)
    except Forbidden as refusal:
        return login_page.render(request, 403, "/", str(refusal))
    try:
        if error or not code:
            reason = f"{error or 'it sent no code'}: {error_description}".strip(": .")[:300]
            raise Forbidden(f"The identity provider did not log you in ({reason}).")
        identity = await provider.identify(login, code)
        replacing = session_cookie.secret_of(request)
        secret = await run_in_threadpool(
            people.log_in, cluster.database, identity, login.state, replacing
        )
        response = login_page.enter(request, secret, login.target)
    except (Forbidden, Unreachable) as problem:
        status = 403 if isinstance(problem, Forbidden) else 503
        response = login_page.render(request, status, login.target, str(problem))
    pending_login.delete_cookie(response, login)
    return response
