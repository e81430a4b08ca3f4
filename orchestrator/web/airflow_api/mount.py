"""The application at /airflow. It loads its operations at its first request, not at the start."""

from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from orchestrator.services.context import Cluster

PREFIX = "/airflow"

_Responder = Callable[[Cluster, Request], Awaitable[Response]]


def _load() -> _Responder:
    from orchestrator.web.airflow_api.serving import respond

    return respond


class AirflowApi:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._respond: _Responder | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if self._respond is None:  # in a thread, as workers' requests share this event loop
            self._respond = await run_in_threadpool(_load)
        response = await self._respond(self._cluster, Request(scope, receive))
        response.headers["X-Content-Type-Options"] = "nosniff"
        return await response(scope, receive, send)
