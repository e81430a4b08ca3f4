"""A login that is away at the provider. The browser keeps it, so that any server can finish it.

The cookie is encrypted with the cluster's key, and nothing is stored until the provider has
vouched for someone.
"""

import secrets
import time
from urllib.parse import urlsplit

import msgspec
from fastapi import Request, Response

from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.services.context import Cluster
from orchestrator.web.auth import addresses, session_cookie

_SECONDS = 15 * 60
_LONGEST_TARGET = 2000  # a cookie holds 4096 bytes
_COOKIE = "orchestrator_login_"  # the state follows, as each tab may have a login under way


class PendingLogin(msgspec.Struct, frozen=True):
    """What the callback needs to know of the login's start."""

    state: str
    nonce: str
    verifier: str
    redirect_uri: str
    target: str
    expires_at: float


def begin(request: Request, target: str) -> PendingLogin:
    return PendingLogin(
        state=secrets.token_urlsafe(24),
        nonce=secrets.token_urlsafe(24),
        verifier=secrets.token_urlsafe(48),
        redirect_uri=f"{addresses.public_url(request)}/login/sso/callback",
        target=target if len(msgspec.json.encode(target)) <= _LONGEST_TARGET else "/",
        expires_at=time.time() + _SECONDS,
    )


def set_cookie(cluster: Cluster, request: Request, response: Response, login: PendingLogin) -> None:
    response.set_cookie(
        _COOKIE + login.state,
        cluster.cipher.seal(msgspec.json.encode(login).decode()),
        max_age=_SECONDS,
        path=urlsplit(login.redirect_uri).path,
        httponly=True,
        samesite="lax",
        secure=session_cookie.came_over_tls(request),
    )


def delete_cookie(response: Response, login: PendingLogin) -> None:
    response.delete_cookie(_COOKIE + login.state, path=urlsplit(login.redirect_uri).path)


def resume(cluster: Cluster, request: Request, state: str) -> PendingLogin:
    """Return the login with this state that this browser began, or raise Forbidden."""
    try:
        opened = cluster.cipher.open(request.cookies[_COOKIE + state], "The login")
        login = msgspec.json.decode(opened, type=PendingLogin)
    except (KeyError, ValueError, BadInput, msgspec.DecodeError):
        login = None
    if login is None or login.state != state or login.expires_at < time.time():
        raise Forbidden(
            "That login has expired, has been used, or was begun in another browser. Log in again."
        )
    return login
