"""Airflow's `[metrics]` settings, read from the environment."""

import os

from orchestrator.core import booleans
from orchestrator.core.errors import BadInput

_DEFAULTS = {
    "metrics_allow_list": "",
    "metrics_block_list": "",
    "metrics_use_pattern_match": "true",
    "legacy_names_on": "true",
    "timer_unit_consistency": "false",
    "statsd_on": "false",
    "statsd_host": "localhost",
    "statsd_port": "8125",
    "statsd_ipv6": "false",
    "statsd_prefix": "airflow",
    "statsd_influxdb_enabled": "false",
    "statsd_disabled_tags": "job_id,run_id",
    "statsd_datadog_enabled": "false",
    "statsd_datadog_tags": "",
    "statsd_datadog_metrics_tags": "true",
    "otel_on": "false",
    "otel_host": "localhost",
    "otel_port": "8889",
    "otel_prefix": "airflow",
    "otel_interval_milliseconds": "60000",
    "otel_debugging_on": "false",
    "otel_service": "Airflow",
    "otel_ssl_active": "false",
}


def variable(key: str) -> str:
    return f"AIRFLOW__METRICS__{key.upper()}"


def text(key: str) -> str:
    return os.environ.get(variable(key), _DEFAULTS[key]).strip()


def flag(key: str) -> bool:
    try:
        return booleans.parse(text(key) or _DEFAULTS[key])
    except ValueError:
        raise BadInput(f"{variable(key)} must be true or false, not {text(key)!r}.") from None


def number(key: str, most: int) -> int:
    value = text(key) or _DEFAULTS[key]
    if not (value.isdecimal() and 0 < int(value) <= most):
        raise BadInput(f"{variable(key)} must be a number from 1 to {most}, not {value!r}.")
    return int(value)


def items(key: str) -> list[str]:
    return [item.strip() for item in text(key).split(",") if item.strip()]


def are_on() -> bool:
    """Whether metrics are sent anywhere."""
    return any(map(flag, ("statsd_datadog_enabled", "statsd_on", "otel_on")))
