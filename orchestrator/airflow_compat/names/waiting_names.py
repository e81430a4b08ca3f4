"""Airflow's import paths for approvals, asset watchers and the task state store."""

NAMES: dict[str, str] = {}
