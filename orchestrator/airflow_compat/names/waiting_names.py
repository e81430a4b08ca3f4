"""Airflow's import paths for tasks that wait for a person, asset watchers and the task state store."""

NAMES: dict[str, str] = {}
