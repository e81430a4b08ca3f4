"""Flower's login: that of the cluster's pages, or without single sign-on a password of its own.

Flower holds no database URL and no key. It asks the server about each request.
"""

import asyncio
import base64
import hashlib
import hmac
import json
import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.parse import quote, unquote, urlencode

from tornado.httpclient import AsyncHTTPClient, HTTPClientError
from tornado.web import Finish, RequestHandler

from orchestrator.broker import flower_notes
from orchestrator.config import settings
from orchestrator.config.server_address import as_seen_from, is_proxied_from_tls
from orchestrator.core.errors import Unreachable

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_ASK_AGAIN_SECONDS = 10
_LOGIN_SECONDS = 15 * 60
_LONGEST_SECRET = 200
_READING = ("GET", "HEAD", "OPTIONS")
_YES = ("y", "yes", "t", "true", "on", "1")  # as Flower reads a flag
_PENDING_COOKIE = "orchestrator_flower_login_"  # the challenge follows: each tab has its own


class FlowerLogin:
    """Decides who is let in. `server` is the URL of our server, or empty if none is known."""

    def __init__(self, server: str, broker_url: str, passwords: Sequence[str], prefix: str) -> None:
        self._server, self._broker_url, self._prefix = server.rstrip("/"), broker_url, prefix
        self._passwords = [password.encode(errors="surrogateescape") for password in passwords]
        self._public_url = ""  # where browsers reach the server
        self._has_provider = self._has_answered = self._is_up = False
        self._ask_again_at = 0.0

    async def admit(self, handler: RequestHandler) -> str:
        """Return who sent the request, or raise Finish with a refusal or a redirect."""
        try:
            await self._learn_of_server()
            if self._has_provider:
                return await self._admit_by_server(handler, self._public_url)
            if user := self._user_by_password(handler):
                await self._note_action(handler, user)
                return user
            if not (self._is_up and _expects_our_login(handler)):
                _ask_for_password(handler)
            server = as_seen_from(handler.request.host_name, self._public_url)
            return await self._admit_by_server(handler, server)
        except Unreachable as problem:
            raise _refusal(handler, HTTPStatus.SERVICE_UNAVAILABLE, str(problem)) from None

    async def _learn_of_server(self) -> None:
        if self._server and time.monotonic() >= self._ask_again_at:
            try:
                status, answer = await self._ask("/login/provider")
                if status != HTTPStatus.OK or "single_sign_on" not in answer:
                    raise Unreachable(f"{self._server} is not a server of Flower's version.")
            except Unreachable:
                # A password that someone has chosen keeps working while the server is away,
                # unless the cluster is known to have a provider.
                chosen = settings.FLOWER_AUTH.is_set() or settings.FLOWER_BASIC_AUTH.is_set()
                if not self._has_answered and (settings.OIDC_ISSUER.is_set() or not chosen):
                    raise
                self._is_up = False
            else:
                self._public_url, self._has_provider = (
                    answer["public_url"],
                    answer["single_sign_on"],
                )
                self._has_answered = self._is_up = True
            self._ask_again_at = time.monotonic() + _ASK_AGAIN_SECONDS

    def _user_by_password(self, handler: RequestHandler) -> str | None:
        try:
            sent = base64.b64decode(_authorization(handler, "basic"))
        except ValueError:
            sent = b""
        if not any(hmac.compare_digest(sent, password) for password in self._passwords):
            return None
        return sent.partition(b":")[0].decode(errors="replace")

    async def _note_action(self, handler: RequestHandler, user: str) -> None:
        """Have it audited. A password is the way in while the server is away, so it goes on."""
        if (action := self._action_of(handler)) is None:
            return
        log.info("%r has sent %r.", user, action)
        if self._server:
            with suppress(Unreachable):
                note = flower_notes.Note(user, action)
                key = await asyncio.to_thread(flower_notes.leave, self._broker_url, note)
                await self._ask("/login/flower/note", {"key": key})

    def _action_of(self, handler: RequestHandler) -> str | None:
        """Name a request that would change something. The table of tasks is read with a POST."""
        request = handler.request
        if request.method in _READING or not request.path.startswith(f"{self._prefix}/api/"):
            return None
        terminates = handler.get_argument("terminate", "").lower() in _YES
        return f"{request.method} {request.path}"[:480] + ("?terminate=true" if terminates else "")

    async def _admit_by_server(self, handler: RequestHandler, server: str) -> str:
        token = _authorization(handler, "bearer")
        if secret := token or handler.get_cookie(_session_cookie(handler)):
            question = {"secret": secret[:_LONGEST_SECRET], "action": self._action_of(handler)}
            status, answer = await self._ask("/login/flower/check", question)
            if status == HTTPStatus.OK:
                return str(answer["name"])
            if status != HTTPStatus.UNAUTHORIZED:
                raise _refusal(handler, status, str(answer.get("detail")))
        if not token and _wants_page(handler):
            self._send_to_login(handler, server)
        handler.set_header("WWW-Authenticate", "Bearer")
        raise _refusal(handler, HTTPStatus.UNAUTHORIZED, "Log in, or send an admin's valid token.")

    def _send_to_login(self, handler: RequestHandler, server: str) -> NoReturn:
        verifier = secrets.token_urlsafe(32)
        challenge = hashlib.sha256(verifier.encode()).hexdigest()
        target = quote((handler.request.uri or "").removeprefix(self._prefix), safe="")
        pending = f"{verifier}.{target if len(target) < 2000 else ''}"
        name = _PENDING_COOKIE + challenge
        _set_cookie(handler, name, pending, self._callback_path, _LOGIN_SECONDS)
        query = urlencode({"challenge": challenge, "at": f"//{handler.request.host}{self._prefix}"})
        handler.redirect(f"{server}/login/flower?{query}", status=HTTPStatus.SEE_OTHER)
        raise Finish

    async def finish_login(self, handler: RequestHandler) -> None:
        """Trade the code that the server gave the browser for a session."""
        name = _PENDING_COOKIE + handler.get_argument("challenge", "")
        verifier, _, target = (handler.get_cookie(name) or "").partition(".")
        if not (verifier and self._server):
            problem = "That login has expired, or was begun elsewhere. Open Flower again."
            raise _refusal(handler, HTTPStatus.FORBIDDEN, problem)
        handler.clear_cookie(name, path=self._callback_path)
        question = {"code": handler.get_argument("code", ""), "verifier": verifier}
        try:
            status, answer = await self._ask("/login/redeem", question)
        except Unreachable as error:
            raise _refusal(handler, HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
        if status != HTTPStatus.OK:
            raise _refusal(handler, status, str(answer.get("detail")))
        _set_cookie(handler, _session_cookie(handler), answer["secret"], f"{self._prefix}/", None)
        # One leading slash and no more keeps it on this host.
        page = quote(unquote(target).lstrip("/\\"), safe="/?&=%+:@,")
        handler.redirect(f"{self._prefix}/{page}", status=HTTPStatus.SEE_OTHER)

    @property
    def _callback_path(self) -> str:
        return f"{self._prefix}/login/callback"

    async def _ask(self, route: str, body: object = None) -> tuple[int, dict[str, Any]]:
        try:
            response = await AsyncHTTPClient().fetch(
                self._server + route,
                method="GET" if body is None else "POST",
                body=None if body is None else json.dumps(body),
                headers={"Content-Type": "application/json"},
                request_timeout=_TIMEOUT_SECONDS,
                follow_redirects=False,
                raise_error=False,
            )
            return response.code, dict(json.loads(response.body))
        except (OSError, HTTPClientError, ValueError, TypeError) as error:
            log.warning("The server at %s gave no usable answer: %s", self._server, error)
            raise Unreachable("Flower cannot reach the server, which checks its logins.") from None


def _wants_page(handler: RequestHandler) -> bool:
    request = handler.request
    return request.method in _READING and "text/html" in request.headers.get("Accept", "")


def _expects_our_login(handler: RequestHandler) -> bool:
    """A script that sends nothing waits to be asked for its password. A browser can ask to be."""
    if handler.get_argument("login", "") == "password":
        return False
    has_secret = _authorization(handler, "bearer") or handler.get_cookie(_session_cookie(handler))
    return bool(has_secret) or _wants_page(handler)


def _ask_for_password(handler: RequestHandler) -> NoReturn:
    handler.set_header("WWW-Authenticate", 'Basic realm="flower", charset="UTF-8"')
    reason = f"Access denied. Give Flower's own password, which is in {settings.FLOWER_AUTH}."
    raise _refusal(handler, HTTPStatus.UNAUTHORIZED, reason)


def _authorization(handler: RequestHandler, scheme: str) -> str:
    sent, _, credentials = handler.request.headers.get("Authorization", "").partition(" ")
    return credentials.strip() if sent.lower() == scheme else ""


def _session_cookie(handler: RequestHandler) -> str:
    # Cookies know nothing of ports, and two Flowers on one machine must not log each other out.
    port = handler.request.host.rpartition(":")[2]
    return f"orchestrator_flower_{port}" if port.isdecimal() else "orchestrator_flower"


def _set_cookie(
    handler: RequestHandler, name: str, value: str, path: str, seconds: int | None
) -> None:
    is_public_over_tls = settings.FLOWER_URL.get().lower().startswith("https:")
    over_tls = is_public_over_tls or is_proxied_from_tls(handler.request.headers)
    handler.set_cookie(
        name, value, path=path, max_age=seconds, httponly=True, samesite="Lax", secure=over_tls
    )
    handler.set_header("Cache-Control", "no-store")


def _refusal(handler: RequestHandler, status: int, reason: str) -> Finish:
    handler.set_status(status)
    handler.set_header("Content-Type", "text/plain; charset=UTF-8")
    handler.set_header("X-Content-Type-Options", "nosniff")
    return Finish(reason)
