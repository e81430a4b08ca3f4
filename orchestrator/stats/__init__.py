"""Sending metrics to StatsD, Datadog or OpenTelemetry, as Airflow's settings say."""
