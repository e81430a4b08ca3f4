"""Serving under a path, whether a proxy strips that path from a request or passes it on."""

from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.config import settings, url_path
from orchestrator.core.errors import BadInput


class RootPath:
    """Middleware that puts the root at the start of each request's `path`, and in `root_path`.

    A request without the root may be from a proxy or from inside the network. Both get links with
    it, and those work for both.
    """

    def __init__(self, app: ASGIApp, root: str) -> None:
        self._app, self._root = app, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (root := self._root or _stripped_by_proxy(scope)):
            route = scope["path"]
            if self._root and f"{route}/".startswith(f"{root}/"):
                route = route.removeprefix(root) or "/"
            scope = {**scope, "root_path": root, "path": root + route}
        await self._app(scope, receive, send)


def _stripped_by_proxy(scope: Scope) -> str:
    """Anyone is believed: a lie changes only the links, on this host, of the liar's own answer."""
    return url_path.as_root(Headers(scope=scope).get("x-forwarded-prefix", "")) or ""


def require_distinct(root: str, routes: Iterable[str]) -> None:
    """Refuse a root with which a route begins, as we could not tell whether it was stripped."""
    wanted = root.split("/")
    for route in routes if root else ():
        start = route.split("/")[: len(wanted)]
        if len(start) == len(wanted) and all(
            ours == given or ours.startswith("{") for ours, given in zip(start, wanted, strict=True)
        ):
            raise BadInput(
                f"The server cannot serve under {root}, which is the start of its own {route}. "
                f"Give {settings.PUBLIC_URL} another path."
            )
