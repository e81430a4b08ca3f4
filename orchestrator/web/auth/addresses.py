"""The addresses that a login sends a browser to."""

from fastapi import Request

from orchestrator.config import settings


def public_url(request: Request) -> str:
    """The server's address as users see it, with no slash at its end."""
    known = settings.PUBLIC_URL.is_set()
    return (settings.PUBLIC_URL.get().strip() if known else str(request.base_url)).rstrip("/")


def root_path(request: Request) -> str:
    """The path under which a proxy serves us, or an empty text."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def on_this_server(request: Request, target: str) -> str:
    """Make a path of a `next` parameter, which anyone may have written."""
    # One leading slash and no more keeps it on this server.
    path = "/" + target.lstrip("/\\")
    root = root_path(request)
    return path if f"{path}/".startswith((f"{root}/", f"{root}?")) else root + path
