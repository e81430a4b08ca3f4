"""Users' own tests. As a pytest plugin, it is off unless asked for: `-p orchestrator.testing`."""

from importlib import import_module
from typing import Any


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("orchestrator")
    group.addoption("--dags-folder", help="the folder of DAG files (default: dags)")
    group.addoption("--airflow", type=int, choices=(2, 3), help="the version that DAGs follow")


def pytest_load_initial_conftests(early_config: Any) -> None:
    """Before any `conftest.py`, which may import `airflow`."""
    options = early_config.known_args_namespace
    stage = import_module("orchestrator.testing.bootstrap")
    stage.set_up(stage.find_root(options.dags_folder, early_config.rootpath), options.airflow)
