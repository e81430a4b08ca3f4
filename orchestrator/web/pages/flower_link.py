"""Where Flower is, for the link to it and for the way back from a login."""

from pathlib import Path

from fastapi import Request

from orchestrator.config import settings
from orchestrator.config.server_address import as_seen_from, is_loopback
from orchestrator.web.auth import openid_provider

ADDRESS_FILE = "flower-url"  # in the home folder: `up` knows the port only after the server starts
_USUAL_PORT = 5555


def flower_url(request: Request) -> str | None:
    """Its address, if the server has been told it."""
    file, url = Path(settings.HOME.get(), ADDRESS_FILE), settings.FLOWER_URL.get()
    if not url and settings.HOME.is_set() and file.exists():
        url = file.read_text()
    # With single sign-on, a login is always at the public address.
    if is_loopback(str(request.base_url)) and not openid_provider.is_configured(request):
        url = as_seen_from(request.url.hostname or "", url)
    return url or None


def link_for(request: Request) -> str:
    return flower_url(request) or str(request.base_url.replace(port=_USUAL_PORT, path="/"))
