"""A distributed workflow engine that runs Airflow DAG files unchanged.

The names that DAG files use can be imported from here. This module also fills in `registry`.
Everything is imported on first use, so that the command line does not pay for it.
"""

from typing import Any

from orchestrator import registry


def __getattr__(name: str) -> Any:
    from importlib.util import find_spec

    # `from orchestrator import core` asks here before it looks for a module.
    if name.startswith("_") or find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from orchestrator.airflow_compat.names.lookup import own_name

    value = globals()[name] = own_name(name)
    return value


def _run_dag_test(*args: Any, **options: Any) -> Any:
    from orchestrator.testing.dag_test import run

    return run(*args, **options)


def _get_task_decorator() -> Any:
    from orchestrator.operators.decorators.task import task

    return task


def _find_built_in_hook(conn_type: str | None) -> Any:
    if conn_type == "fs":
        from orchestrator.operators.sensors.filesystem import FSHook

        return FSHook
    if conn_type in ("http", "https"):
        from orchestrator.operators.http.hook import HttpHook

        return HttpHook
    return None


def _without_ignored(top: Any, files: list[Any]) -> list[Any]:
    from orchestrator.runtime.loading.ignored_plugins import without_ignored

    return without_ignored(top, files)


registry.without_ignored = _without_ignored
registry.run_dag_test = _run_dag_test
registry.get_task_decorator = _get_task_decorator
registry.find_built_in_hook = _find_built_in_hook
