"""Exports metrics to an OpenTelemetry collector, by OTLP over HTTP."""

import os
import random
from typing import Any

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import (
    ConsoleMetricExporter,
    MetricExporter,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from orchestrator.core.errors import BadInput
from orchestrator.stats import options
from orchestrator.stats.sink import Kind

_LONGEST_NAME = 255
_EXPORT_SECONDS = 5  # which a task waits as it ends, if the collector is away


class OtelSink:
    """A meter of its own. OpenTelemetry's variables, where they are set, win over Airflow's."""

    def __init__(self) -> None:
        exporters: list[MetricExporter] = [_otlp_exporter()]
        if options.flag("otel_debugging_on") or os.getenv("OTEL_METRICS_EXPORTER") == "console":
            exporters.append(ConsoleMetricExporter())
        interval = None
        if "OTEL_METRIC_EXPORT_INTERVAL" not in os.environ:
            interval = options.number("otel_interval_milliseconds", 86_400_000)
        service = os.getenv("OTEL_SERVICE_NAME") or options.text("otel_service")
        buckets = ExponentialBucketHistogramAggregation()
        self._provider = MeterProvider(
            [PeriodicExportingMetricReader(each, interval) for each in exporters],
            Resource.create({SERVICE_NAME: service}),
            shutdown_on_exit=False,
            views=[View(instrument_type=Histogram, aggregation=buckets)],
        )
        self._meter = self._provider.get_meter("orchestrator")
        self._prefix = options.text("otel_prefix") or "airflow"
        self._instruments: dict[tuple[str, str], Any] = {}
        self._gauges: dict[tuple[object, ...], float] = {}

    def send(self, kind: Kind, name: str, value: float, tags: dict[str, str], rate: float) -> None:
        if rate < 1 and random.random() > rate:
            return
        name = f"{self._prefix}.{name}"[:_LONGEST_NAME]
        match kind:
            case "count" if value >= 0:
                self._instrument("counter", name).add(value, tags)
            case "count":
                self._instrument("up_down_counter", name).add(value, tags)
            case "timing":
                self._instrument("histogram", name, unit="ms").record(value, tags)
            case _:
                key = (name, *tags.items())
                before = self._gauges.get(key, 0) if kind == "gauge_change" else 0
                self._gauges[key] = before + value
                self._instrument("gauge", name).set(before + value, tags)

    def _instrument(self, kind: str, name: str, unit: str = "") -> Any:
        if (kind, name) not in self._instruments:
            self._instruments[kind, name] = getattr(self._meter, f"create_{kind}")(name, unit)
        return self._instruments[kind, name]

    def close(self) -> None:
        self._provider.shutdown()


def _otlp_exporter() -> MetricExporter:
    def standard(name: str) -> str | None:
        prefix = "OTEL_EXPORTER_OTLP"
        return os.getenv(f"{prefix}_METRICS_{name}") or os.getenv(f"{prefix}_{name}")

    if standard("ENDPOINT") and standard("PROTOCOL") == "grpc":
        raise BadInput("Metrics are not sent by gRPC. Use the collector's port for http/protobuf.")
    if standard("ENDPOINT"):
        return OTLPMetricExporter(timeout=_EXPORT_SECONDS)
    scheme = "https" if options.flag("otel_ssl_active") else "http"
    address = f"{options.text('otel_host')}:{options.number('otel_port', 65535)}"
    return OTLPMetricExporter(f"{scheme}://{address}/v1/metrics", timeout=_EXPORT_SECONDS)
