"""The things that `authoring` needs from the layers above it.

Airflow's objects offer `dag.test()`, `dag.task` and `connection.get_hook()`, which need the engine
and the operators. `authoring` only calls what is registered here. `orchestrator/__init__.py` fills
it in, so it is complete before any other module of the package can run.
"""

from collections.abc import Callable
from typing import Any

# Takes a DAG and the arguments of `dag.test()`, and returns the finished run.
run_dag_test: Callable[..., Any]
# Returns the `@task` decorator.
get_task_decorator: Callable[[], Any]
# Takes a connection's type, and returns the class of our own hook for it, or None.
find_built_in_hook: Callable[[str | None], Any]
# Takes a folder and files in it, and returns those that no `.airflowignore` hides.
without_ignored: Callable[[Any, list[Any]], list[Any]]
