"""Sends the engine's metrics from a thread of its own, so that they cost a hand-off nothing."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta

from orchestrator.coordinator.airflow_metrics import AirflowMetrics, Metric
from orchestrator.core.errors import Unreachable
from orchestrator.stats.client import MetricsClient
from orchestrator.store.cluster import activity
from orchestrator.store.db.columns import current_time
from orchestrator.store.db.database import Database

log = logging.getLogger(__name__)

_EVENT_SECONDS, _LEVEL_SECONDS = 1.0, 5.0
# A row is stamped a moment before it commits, so the newest are left for next time.
_SETTLE = timedelta(seconds=2)
_BURST, _PAUSE_SECONDS = 50, 0.005  # more datagrams at once would overflow a receiver's buffer


class MetricsReporter:
    """Reads what has happened from the database, and reports each thing once."""

    def __init__(self, database: Database) -> None:
        """Raises BadInput if the settings are wrong."""
        self._database, self._client, self._metrics = database, MetricsClient(), AirflowMetrics()
        self._levels_at = 0.0

    def serve(self, stop: threading.Event, step_seconds: Callable[[], float | None]) -> None:
        """Report until `stop` is set. `step_seconds` is None unless this coordinator is at work."""
        with closing(self._client):
            while not stop.wait(_EVENT_SECONDS):
                try:
                    with suppress(Unreachable):  # which the coordinator has said
                        if (seconds := step_seconds()) is not None:
                            self.report(_SETTLE, seconds)
                except Exception:
                    log.exception("Metrics could not be reported.")

    def report(self, settle: timedelta = timedelta(), step_seconds: float | None = None) -> None:
        with self._database.transaction() as db:
            span = activity.take_span(db, current_time(db) - settle)
            metrics = list(self._metrics.events(db, span))
            if time.monotonic() >= self._levels_at:
                self._levels_at = time.monotonic() + _LEVEL_SECONDS
                metrics += self._metrics.levels(db)
        if step_seconds is not None:
            name = "scheduler.scheduler_loop_duration"
            metrics.append(Metric("timing", name, 1000 * step_seconds))
        for count, metric in enumerate(metrics, 1):
            self._client.send(*metric)
            if count % _BURST == 0:
                time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        """Report what is left, for an engine that has stopped."""
        with closing(self._client):
            self.report()
