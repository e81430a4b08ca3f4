"""Refusing a request that is too large, before it is read."""

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.core import limits


class SizeLimit:
    """Middleware that answers 413 once a body is, or says that it is, past the limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # The route for uploads checks the token before it reads a byte.
        route = scope["path"].removeprefix(scope.get("root_path", ""))
        upload = route.startswith("/api/v1/bundles/") and route.endswith(("/versions", "/previews"))
        most = limits.BUNDLE_BYTES if upload else limits.REQUEST_BYTES
        declared = int(Headers(scope=scope).get("content-length", 0))
        seen = 0

        async def receive_within_limit() -> Message:
            nonlocal seen
            if declared <= most:
                message = await receive()
                if (seen := seen + len(message.get("body", b""))) <= most:
                    return message
            raise HTTPException(413, f"The request is larger than {most // limits.MB} MB.")

        return await self._app(scope, receive_within_limit, send)
