"""What a browser holds in place of a token: a sealed copy that expires, and is no bearer token."""

import hashlib
import hmac
import time
from datetime import timedelta
from typing import NamedTuple

from fastapi import Request, Response

from orchestrator.core.errors import BadInput
from orchestrator.store.cipher import Cipher


class Pass(NamedTuple):
    purpose: str
    lifetime: timedelta

    def issue(self, cipher: Cipher, secret: str) -> str:
        until = int(time.time() + self.lifetime.total_seconds())
        return cipher.seal(f"{self.purpose} {until} {secret}").rstrip("=")

    def secret_in(self, cipher: Cipher, sealed: str) -> str | None:
        try:
            purpose, until, secret = cipher.open(f"{sealed}==", "It").split(" ")
            return secret if purpose == self.purpose and time.time() < int(until) else None
        except (BadInput, ValueError):
            return None


SESSION = Pass("page", timedelta(days=7))
# It stays behind in terminals and in the browser's history, so it must soon be worthless.
TICKET = Pass("link", timedelta(minutes=15))


def _cookie_name(request: Request) -> str:
    # Cookies know nothing of ports, and two clusters on one machine must not log each other out.
    return f"orchestrator_session_{request.url.port or ''}".rstrip("_")


def begin(request: Request, response: Response, cipher: Cipher, secret: str) -> None:
    response.set_cookie(
        _cookie_name(request),
        SESSION.issue(cipher, secret),
        max_age=int(SESSION.lifetime.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )


def end(request: Request, response: Response) -> None:
    response.delete_cookie(_cookie_name(request))


def secret_of(request: Request, cipher: Cipher) -> str | None:
    cookie = request.cookies.get(_cookie_name(request))
    return SESSION.secret_in(cipher, cookie) if cookie else None


def csrf_token(request: Request) -> str:
    """Only a page of this session knows it."""
    cookie = request.cookies.get(_cookie_name(request), "")
    return hashlib.sha256(f"csrf {cookie}".encode()).hexdigest()


def is_from_own_page(request: Request) -> bool:
    sent = request.headers.get("x-csrf-token", "")
    return hmac.compare_digest(sent.encode(), csrf_token(request).encode())
