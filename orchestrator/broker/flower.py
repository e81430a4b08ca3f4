"""Runs Flower for this cluster, with all that it serves behind a login."""

import os
import signal
from collections.abc import Sequence
from functools import cache
from typing import Any

from flower.app import Flower
from flower.command import extract_settings
from flower.options import options
from flower.urls import settings
from flower.views import BaseHandler
from flower.views.monitor import Healthcheck
from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler, StaticFileHandler

from orchestrator.broker.celery_app import worker_app
from orchestrator.broker.flower_login import FlowerLogin
from orchestrator.broker.queue_lengths import QueueLengths


class _LoginCallback(RequestHandler):
    async def get(self) -> None:
        await self.settings["login"].finish_login(self)


# These tell nothing of the cluster. Flower itself would leave its metrics open too.
_OPEN = (Healthcheck, StaticFileHandler, _LoginCallback)


@cache
def _behind_login(handler: type) -> type:
    class BehindLogin(handler):  # type: ignore[misc]
        async def prepare(self) -> None:
            self.current_user = await self.settings["login"].admit(self)
            if (preparing := super().prepare()) is not None:
                await preparing

    return BehindLogin


class _PrivateFlower(Flower):  # type: ignore[misc]
    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        """Serve a path with or without the prefix: some proxies pass it on, and some strip it."""
        prefix = self.options.url_prefix or ""
        if not request.path.startswith(f"{prefix}/"):
            request.path = prefix + ("/" if request.path == prefix else request.path)
            request.uri = f"{request.path}?{request.query}".removesuffix("?")
        return super().find_handler(request, **kwargs)

    def get_handler_delegate(
        self, request: HTTPServerRequest, handler: type, *args: Any, **kwargs: Any
    ) -> Any:
        """Every route passes here, so one that a later Flower adds is closed too."""
        guarded = handler if handler in _OPEN else _behind_login(handler)
        return super().get_handler_delegate(request, guarded, *args, **kwargs)


def serve(
    broker_url: str, host: str, port: int, *, passwords: Sequence[str], server: str, prefix: str
) -> None:
    """Serve under the path `prefix`, which is empty or like `/flower`."""
    options.address, options.port, options.url_prefix = host, port, prefix
    options.basic_auth = list(passwords)  # which turns on its API and its cross-site checks
    options.max_tasks, options.max_workers = 10_000, 2_000
    options.purge_offline_workers = 300
    extract_settings()
    queue_lengths = QueueLengths(broker_url)
    BaseHandler.get_broker = lambda _: queue_lengths
    login = FlowerLogin(server, broker_url, passwords, prefix)
    flower = _PrivateFlower(capp=worker_app(broker_url), options=options, login=login, **settings)
    flower.add_handlers(r".*", [(f"{prefix}/login/callback", _LoginCallback)])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))  # it keeps nothing
    flower.start_http_server()
    flower.start()
