"""Sends metrics to Datadog's agent, with their tags."""

import os
import re

from datadog.dogstatsd.base import DogStatsd

from orchestrator.stats import options
from orchestrator.stats.sink import Kind

_NOT_IN_TAGS = re.compile(r"[,|#\s]")


class DatadogSink:
    """Datadog's own client. It has no changes of a gauge, so those are added up here."""

    def __init__(self) -> None:
        self._client = DogStatsd(
            namespace=options.text("statsd_prefix"),
            constant_tags=options.items("statsd_datadog_tags"),
            disable_telemetry=True,
        )
        # Without these two, the client goes by its own variables, such as DD_AGENT_HOST.
        if options.variable("statsd_host") in os.environ:
            self._client.host = options.text("statsd_host")
        if options.variable("statsd_port") in os.environ:
            self._client.port = options.number("statsd_port", 65535)
        self._has_tags = options.flag("statsd_datadog_metrics_tags")
        self._left_out = options.items("statsd_disabled_tags")
        self._gauges: dict[tuple[str, ...], float] = {}

    def send(self, kind: Kind, name: str, value: float, tags: dict[str, str], rate: float) -> None:
        kept = [key for key in tags if self._has_tags and key not in self._left_out]
        labels = [_NOT_IN_TAGS.sub("_", f"{key}:{tags[key]}") for key in kept]
        if kind == "gauge_change":
            value = self._gauges[name, *labels] = self._gauges.get((name, *labels), 0) + value
        methods = {"count": self._client.increment, "timing": self._client.timing}
        methods.get(kind, self._client.gauge)(name, value, tags=labels, sample_rate=rate)

    def close(self) -> None:
        self._client.close_socket()
