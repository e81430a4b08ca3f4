"""`Stats`, with which DAGs, plugins and providers send metrics of their own."""

import atexit
import os
import re
import time
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Self

from orchestrator.authoring import current
from orchestrator.authoring.logs import task_log
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import Dialect
from orchestrator.stats import options
from orchestrator.stats.sink import Kind, Tags

if TYPE_CHECKING:
    from orchestrator.stats.client import MetricsClient


@cache
def _client_of(pid: int) -> "MetricsClient | None":
    """One client for each process, as an exporter's thread does not survive a fork."""
    try:
        if not options.are_on():
            return None
        from orchestrator.stats.client import MetricsClient

        client = MetricsClient()
    except BadInput as error:  # which is no reason to fail a task
        task_log.error("No metrics are sent. %s", error)
        return None
    atexit.register(client.close)
    return client


def _send(kind: Kind, stat: str, value: float, tags: Tags | None, rate: float | None = 1) -> None:
    if client := _client_of(os.getpid()):
        client.send(kind, str(stat), value, tags, 1 if rate is None else rate)


def incr(stat: str, count: int = 1, rate: float = 1, tags: Tags | None = None) -> None:
    _send("count", stat, 1 if count is None else count, tags, rate)


def decr(stat: str, count: int = 1, rate: float = 1, tags: Tags | None = None) -> None:
    _send("count", stat, -1 if count is None else -count, tags, rate)


def gauge(
    stat: str, value: float, rate: float = 1, delta: bool = False, *, tags: Tags | None = None
) -> None:
    _send("gauge_change" if delta else "gauge", stat, value, tags, rate)


def timing(stat: str, dt: float | timedelta, *, tags: Tags | None = None) -> None:
    """Send a span of time. A number is of milliseconds."""
    _send("timing", stat, dt.total_seconds() * 1000 if isinstance(dt, timedelta) else dt, tags)


class Timer:
    """Times a block, or from `start` to `stop`. With no name it only measures."""

    duration: float | None = None

    def __init__(self, stat: str | None = None, rate: float = 1, tags: Tags | None = None) -> None:
        self._stat, self._rate, self._tags = stat, rate, tags
        self._started_at: float | None = None

    def start(self) -> Self:
        self._started_at = time.perf_counter()
        return self

    def stop(self, send: bool = True) -> None:
        if self._started_at is None:
            return
        seconds = time.perf_counter() - self._started_at
        in_ms = current.dialect() is Dialect.AIRFLOW_3 or options.flag("timer_unit_consistency")
        self.duration = 1000 * seconds if in_ms else seconds
        if send and self._stat:
            _send("timing", self._stat, 1000 * seconds, self._tags, self._rate)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()


class Stats:
    """Sends to whatever the `[metrics]` settings name, and by default nowhere."""

    incr, decr, gauge = staticmethod(incr), staticmethod(decr), staticmethod(gauge)
    timing, timer = staticmethod(timing), Timer


def normalize_name_for_stats(name: str, log_warning: bool = True) -> str:
    return re.sub(r"[^a-zA-Z0-9_.-]", "_", name)
