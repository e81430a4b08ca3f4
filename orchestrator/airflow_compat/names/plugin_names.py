"""Airflow's import paths for plugins, listeners, policies and XCom backends."""

NAMES: dict[str, str] = {}
