"""The cookie that holds a browser's session, and the proof that a request is from our own page."""

import hashlib
import hmac

from fastapi import Request, Response

from orchestrator.config import settings
from orchestrator.config.server_address import is_proxied_from_tls
from orchestrator.services.access import authentication
from orchestrator.web.auth import addresses


def _cookie_name(request: Request) -> str:
    # Two clusters on one host must not log each other out. Cookies know nothing of ports, and
    # one for a path is also sent to the paths below it.
    name = f"orchestrator_session_{request.url.port or ''}".rstrip("_")
    return name + addresses.root_path(request).replace("/", "_")


def _cookie_path(request: Request) -> str:
    return addresses.root_path(request) or "/"


def set_cookie(request: Request, response: Response, secret: str) -> None:
    response.set_cookie(
        _cookie_name(request),
        secret,
        max_age=int(authentication.SESSION_LIFETIME.total_seconds()),
        path=_cookie_path(request),
        httponly=True,
        samesite="lax",
        secure=came_over_tls(request),
    )


def came_over_tls(request: Request) -> bool:
    """Whether the browser speaks HTTPS, perhaps to a proxy.

    Any proxy is believed: whoever lies here only keeps their own cookie off plain HTTP.
    """
    headers = request.headers
    origin, public_url = headers.get("origin", ""), settings.PUBLIC_URL.get()
    return (
        request.url.scheme == "https"
        or is_proxied_from_tls(headers)
        or (origin if "://" in origin else public_url).lower().startswith("https:")
    )


def delete_cookie(request: Request, response: Response) -> None:
    response.delete_cookie(_cookie_name(request), _cookie_path(request))


def secret_of(request: Request) -> str:
    """The session's secret from the cookie, or an empty text."""
    return request.cookies.get(_cookie_name(request), "")


def csrf_token(request: Request) -> str:
    """The proof that a page sends with its requests. Only a page of this session knows it."""
    return hashlib.sha256(f"csrf {secret_of(request)}".encode()).hexdigest()


def is_from_own_page(request: Request) -> bool:
    """Whether one of our pages sent this, in the present session."""
    sent = request.headers.get("x-csrf-token", "")
    return hmac.compare_digest(sent.encode(), csrf_token(request).encode())


def is_from_any_page(request: Request) -> bool:
    """Whether one of our pages sent this, in any session. No other site can send the header."""
    return "x-csrf-token" in request.headers
