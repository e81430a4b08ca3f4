"""Airflow's import paths for secrets backends, object storage and third-party packages."""

NAMES: dict[str, str] = {}
