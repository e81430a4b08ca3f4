"""`@task` with its variants, `@setup`, `@teardown` and `@result`."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from orchestrator.authoring.exceptions import AirflowSkipException
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.task_group_decorator import GroupFunction
from orchestrator.core import providers
from orchestrator.core.errors import did_you_mean
from orchestrator.operators.decorators.task_function import TaskFunction

VARIANTS = {
    "python": "python.decorated:PythonTask",
    "branch": "python.decorated:BranchTask",
    "branch_python": "python.decorated:BranchTask",
    "short_circuit": "python.decorated:ShortCircuitTask",
    "bash": "bash:BashTask",
    "sensor": "sensors.python:SensorTask",
    "virtualenv": "python.virtualenv:VirtualenvTask",
    "external_python": "python.virtualenv:ExternalPythonTask",
    "branch_virtualenv": "python.virtualenv:BranchVirtualenvTask",
    "branch_external_python": "python.virtualenv:BranchExternalPythonTask",
}
_OF_PROVIDERS = {
    "docker": "docker",
    "kubernetes": "cncf-kubernetes",
    "kubernetes_cmd": "cncf-kubernetes",
    "pyspark": "apache-spark",
    "sftp_sensor": "sftp",
    "snowpark": "snowflake",
    "sql": "common-sql",
}


def task_decorator_factory(
    python_callable: Any = None, *, decorated_operator_class: type[BaseOperator], **kwargs: Any
) -> Any:
    """Make a decorator like `@task` for an operator's class. Providers use it too."""
    if python_callable is None:
        return partial(TaskFunction, operator_class=decorated_operator_class, kwargs=kwargs)
    if not callable(python_callable):
        raise TypeError(f"@task takes keyword arguments only, as in task_id={python_callable!r}.")
    return TaskFunction(python_callable, decorated_operator_class, kwargs)


class TaskDecorators:
    """The class of `task`. A variant such as `task.bash` is imported when it is first used."""

    def __call__(self, python_callable: Any = None, **kwargs: Any) -> Any:
        return self.python(python_callable, **kwargs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in VARIANTS:
            return _of_a_provider(name)
        module, _, class_name = VARIANTS[name].partition(":")
        operator_class = getattr(import_module(f"orchestrator.operators.{module}"), class_name)
        variant = partial(task_decorator_factory, decorated_operator_class=operator_class)
        setattr(self, name, variant)
        return variant

    def run_if(self, condition: Callable[[Any], Any], skip_message: str | None = None) -> Any:
        message = skip_message or "The condition of run_if is false."
        return partial(_skipping, "run_if", lambda context: not condition(context), message)

    def skip_if(self, condition: Callable[[Any], Any], skip_message: str | None = None) -> Any:
        message = skip_message or "The condition of skip_if is true."
        return partial(_skipping, "skip_if", condition, message)


task = TaskDecorators()


def _of_a_provider(name: str) -> Callable[..., Any]:
    """The decorator that an installed provider offers as `@task.NAME`."""
    from orchestrator.authoring.config.installed_providers import DECORATORS

    if name in DECORATORS:
        module, _, function = DECORATORS[name].rpartition(".")
        decorator: Callable[..., Any] = getattr(import_module(module), function)
        return decorator
    if name in _OF_PROVIDERS:
        raise AttributeError(providers.not_installed(f"@task.{name}", _OF_PROVIDERS[name]))
    hint = did_you_mean(name, [*VARIANTS, *DECORATORS, "run_if", "skip_if"])
    raise AttributeError(f"There is no @task.{name}.{hint}")


def _skipping(name: str, skips: Callable[[Any], Any], message: str, function: Any) -> TaskFunction:
    """Give a task a `pre_execute` that skips it when `skips(context)` is true."""
    if not isinstance(function, TaskFunction):
        raise TypeError(f"@task.{name} goes above @task.")
    earlier = function.kwargs.get("pre_execute")

    def pre_execute(context: Any) -> None:
        if earlier:
            earlier(context)
        if skips(context):
            raise AirflowSkipException(message)

    return function.override(pre_execute=pre_execute)


def setup(function: Any) -> TaskFunction:
    marked = _as_task(function)
    marked.is_setup = True
    return marked


def teardown(function: Any = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    if function is None:
        return partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    marked = _as_task(function)
    marked.is_teardown = True
    marked.on_failure_fail_dagrun = marked.on_failure_fail_dagrun or on_failure_fail_dagrun
    return marked


def result(function: Any) -> TaskFunction:
    """Mark a task's return value as that of its run."""
    if not isinstance(function, TaskFunction):
        raise TypeError("@result goes above @task.")
    function.returns_dag_result = True
    return function


def _as_task(function: Any) -> TaskFunction:
    if isinstance(function, GroupFunction):
        raise TypeError("A group cannot be a setup or a teardown. Mark the tasks in it.")
    marked: TaskFunction = function if isinstance(function, TaskFunction) else task(function)
    return marked
