"""The login page, and the answers with which a login ends."""

from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.web.auth import addresses, openid_provider, session_cookie
from orchestrator.web.pages.flower_link import flower_url
from orchestrator.web.pages.page_request import HEADERS, render_bare


def render(request: Request, status: int, target: str, refusal: str | None = None) -> Response:
    """Show the ways to log in, each of which leads on to `target`."""
    has_provider = openid_provider.is_configured(request)
    response = render_bare(
        request,
        "login.html",
        status,
        next=target,
        refusal=refusal,
        has_provider=has_provider,
    )
    if has_provider or "/login/flower" in target:
        flower = urlsplit(flower_url(request) or "").netloc or f"{request.url.hostname}:*"
        let_forms_lead_to(response, f"http://{flower}")  # which takes in https
    return response


def let_forms_lead_to(response: Response, origin: str) -> None:
    """Widen a page's policy: browsers apply `form-action` to the redirects after a form, too."""
    policy = response.headers["Content-Security-Policy"]
    response.headers["Content-Security-Policy"] = policy.replace(
        "form-action 'self'", f"form-action 'self' {origin}"
    )


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, HEADERS)


def enter(request: Request, secret: str, target: str) -> Response:
    """Give the browser its new session, and send it on to `target`."""
    response = redirect(addresses.on_this_server(request, target))
    session_cookie.set_cookie(request, response, secret)
    return response
