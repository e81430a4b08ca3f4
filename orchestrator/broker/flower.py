"""Runs Flower for this cluster."""

import os
import signal

from flower.app import Flower
from flower.command import extract_settings
from flower.options import options
from flower.urls import settings
from flower.views.monitor import Metrics
from tornado.web import authenticated

from orchestrator.broker.celery_app import worker_app


class _PrivateMetrics(Metrics):  # type: ignore[misc]
    """Puts Flower's metrics behind its login.

    Flower serves its metrics to anyone, and they name every DAG and task.
    """

    get = authenticated(Metrics.get)


def serve(broker_url: str, host: str, port: int, login: str) -> None:
    options.address, options.port, options.basic_auth = host, port, [login]
    options.max_tasks, options.max_workers = 10_000, 2_000
    options.purge_offline_workers = 300
    extract_settings()
    flower = Flower(capp=worker_app(broker_url), options=options, **settings)
    flower.add_handlers(r".*", [(r"/metrics", _PrivateMetrics)])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))  # it keeps nothing
    flower.start_http_server()
    flower.start()
