"""The metrics client: it picks the receiver, and holds back what is not to be sent."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.core.errors import BadInput
from orchestrator.stats import options
from orchestrator.stats.sink import Kind, Sink, Tags

# Anything else could end one line of StatsD's protocol and begin another.
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_./-]")
_LONGEST_NAME = 250


class MetricsClient:
    """Sends the metrics that the allow and block lists let through. Making one checks settings."""

    def __init__(self) -> None:
        self._allowed, self._blocked = map(_any_of, ("metrics_allow_list", "metrics_block_list"))
        self._sink = _chosen_sink()

    def send(
        self, kind: Kind, name: str, value: float, tags: Tags | None = None, rate: float = 1
    ) -> None:
        name = _NOT_IN_NAMES.sub("_", name)[:_LONGEST_NAME]
        if self._is_wanted(name):
            given = {key: str(text) for key, text in (tags or {}).items() if text is not None}
            self._sink.send(kind, name, value, given, rate)

    def _is_wanted(self, name: str) -> bool:
        if self._allowed:  # which wins over the block list, as in Airflow
            return bool(self._allowed.search(name))
        return not (self._blocked and self._blocked.search(name))

    def close(self) -> None:
        self._sink.close()


def _any_of(key: str) -> re.Pattern[str] | None:
    patterns = options.items(key)
    if not options.flag("metrics_use_pattern_match"):
        patterns = [f"^{re.escape(start)}" for start in patterns]
    try:
        return re.compile("|".join(patterns), re.IGNORECASE) if patterns else None
    except re.error as error:
        raise BadInput(f"{options.variable(key)} is no list of patterns: {error}.") from None


def _chosen_sink() -> Sink:
    if options.flag("statsd_datadog_enabled"):
        with _needing_extra("datadog", "statsd_datadog_enabled"):
            from orchestrator.stats.datadog_sink import DatadogSink

            return DatadogSink()
    if options.flag("statsd_on"):
        from orchestrator.stats.statsd_sink import StatsdSink

        return StatsdSink()
    with _needing_extra("otel", "otel_on"):
        from orchestrator.stats.otel_sink import OtelSink

        return OtelSink()


@contextmanager
def _needing_extra(extra: str, setting: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise BadInput(
            f"{options.variable(setting)} needs the package {error.name}. Install orchestrator "
            f"with its extra, as in: pip install '.[{extra}]'"
        ) from None
