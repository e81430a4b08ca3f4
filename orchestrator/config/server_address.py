"""The address of a server, and how a request reaches it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from orchestrator.config import settings
from orchestrator.core.errors import BadInput


def server_url(given: str, name: object = settings.URL) -> str:
    """Return the URL in one spelling and without a password, or raise BadInput about `name`."""
    try:
        parts = urlsplit(given.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise BadInput(f"{name} must look like https://HOST or http://HOST:PORT.")
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return url.removesuffix("/api/v1")


def is_loopback(url: str) -> bool:
    """Whether it is on this machine, which a proxy cannot reach, and need not see the token for."""
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def as_seen_from(hostname: str, url: str) -> str:
    """Give an address on loopback the name by which a browser knows this machine.

    Cookies go by that name, so a login at `localhost` is none at `127.0.0.1`.
    """
    if not (hostname and is_loopback(url)):
        return url
    parts, host = urlsplit(url), hostname.strip("[]")
    host = f"[{host}]" if ":" in host else host
    return parts._replace(netloc=f"{host}:{parts.port}" if parts.port else host).geturl()


def is_proxied_from_tls(headers: Mapping[str, str]) -> bool:
    """Whether a proxy says that the browser speaks HTTPS to it. The headers must ignore case."""
    scheme = headers.get("x-forwarded-proto", "").lower()
    forwarded = headers.get("forwarded", "").lower().replace('"', "")
    return "https" in scheme or "proto=https" in forwarded
