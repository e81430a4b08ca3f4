"""Where Flower is, for the link to it and for the way back from a login."""

from pathlib import Path

from fastapi import Request

from orchestrator.config import settings
from orchestrator.config.server_address import as_seen_from

ADDRESS_FILE = "flower-url"  # in the home folder: `up` knows the port only after the server starts
_USUAL_PORT = 5555


def flower_url(request: Request) -> str | None:
    """Its address, if the server has been told it."""
    if configured := settings.FLOWER_URL.get():
        return configured
    file = Path(settings.HOME.get(), ADDRESS_FILE)
    if not (settings.HOME.is_set() and file.exists()):
        return None
    return as_seen_from(request.url.hostname or "", file.read_text())


def link_for(request: Request) -> str:
    return flower_url(request) or str(request.base_url.replace(port=_USUAL_PORT, path="/"))
