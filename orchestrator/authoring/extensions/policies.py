"""Cluster policies: the functions of `airflow_local_settings`, and of installed packages."""

# ruff: noqa: PTH113

import os
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

from orchestrator.authoring.exceptions import AirflowClusterPolicySkipDag, Unsupported
from orchestrator.authoring.extensions.entry_points import registered

LOCAL_SETTINGS = "airflow_local_settings"

# Looked for once, as Airflow does when it starts, so that an attempt pays nothing.
_INSTALLED = registered("airflow.policy")
_CONFIG = [f"{home}/config"] if (home := os.environ.get("AIRFLOW_HOME")) else []
_LOCAL = PathFinder.find_spec(LOCAL_SETTINGS, [*sys.path, *_CONFIG])

_sources: list[Any] = []


def load(folders: Iterable[str]) -> list[Any]:
    """Import and return the modules that have policies. `folders` are a bundle's, on `sys.path`."""
    _sources.clear()
    if _LOCAL or any(_holds_settings(folder) for folder in folders):
        if _LOCAL:
            sys.path += [f for f in _CONFIG if f not in sys.path and _holds_settings(f)]
        _sources.append(import_module(LOCAL_SETTINGS))
    _sources.extend(entry.load() for entry in reversed(_INSTALLED))
    if functions_named("task_instance_mutation_hook"):
        raise Unsupported("task_instance_mutation_hook is not supported. Use task_policy.")
    return _sources


def _holds_settings(folder: str) -> bool:
    return os.path.isfile(f"{folder}/{LOCAL_SETTINGS}.py") or os.path.isfile(
        f"{folder}/{LOCAL_SETTINGS}/__init__.py"
    )


def functions_named(hook: str) -> list[Callable[..., Any]]:
    """The policy functions with this name, in Airflow's order: the local settings first."""
    return [function for source in _sources if (function := getattr(source, hook, None))]


def apply_to(dag: Any) -> bool:
    """Apply the policies to a DAG and its tasks. Return False if one leaves the DAG out."""
    try:
        for policy in functions_named("dag_policy"):
            policy(dag)
        for policy in functions_named("task_policy"):
            for task in dag.tasks:
                policy(task)
    except AirflowClusterPolicySkipDag:
        return False
    return True
