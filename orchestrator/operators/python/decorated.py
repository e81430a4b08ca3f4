"""The operators behind `@task`, `@task.branch` and `@task.short_circuit`."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from orchestrator.authoring.context.callables import call_with_context
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.default_args import named_by_inits
from orchestrator.operators.python.operators import (
    BranchPythonOperator,
    PythonOperator,
    ShortCircuitOperator,
)

# Airflow's names for the classes behind its decorators. Policies tell tasks apart by them.
_TASK_TYPES = {
    "@task": "_PythonDecoratedOperator",
    "@task.bash": "_BashDecoratedOperator",
    "@task.branch": "_BranchPythonDecoratedOperator",
    "@task.branch_external_python": "_BranchExternalPythonDecoratedOperator",
    "@task.branch_virtualenv": "_BranchPythonVirtualenvDecoratedOperator",
    "@task.external_python": "_PythonExternalDecoratedOperator",
    "@task.sensor": "DecoratedSensorOperator",
    "@task.short_circuit": "_ShortCircuitDecoratedOperator",
    "@task.virtualenv": "_PythonVirtualenvDecoratedOperator",
}


class DecoratedOperator(BaseOperator):
    """The base of operators that a decorator builds from a function. List it first."""

    _base_takes_function = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("orchestrator.operators."):
            cls.__name__ = _TASK_TYPES[vars(cls)["custom_operator_name"]]
        cls.template_fields = tuple(dict.fromkeys((*cls.template_fields, "op_args", "op_kwargs")))
        bases = cls.__mro__[cls.__mro__.index(DecoratedOperator) + 1 :]
        cls._base_takes_function = "python_callable" in named_by_inits(bases)

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        kwargs_to_upstream: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}
        if self._base_takes_function:
            kwargs.update(python_callable=python_callable, op_args=op_args, op_kwargs=op_kwargs)
        super().__init__(**{**kwargs, **(kwargs_to_upstream or {})})

    def get_python_source(self) -> str:
        """The function without its decorators, for providers that run it elsewhere."""
        source = inspect.getsource(self.python_callable)
        tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
        kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
        function = next(node for node in ast.walk(tree) if isinstance(node, kinds))
        function.decorator_list = []
        return ast.unparse(function)

    def call(self, context: Any) -> Any:
        return call_with_context(self.python_callable, self.op_args, self.op_kwargs, context)


class PythonTask(DecoratedOperator, PythonOperator):
    """The operator behind `@task`."""

    custom_operator_name = "@task"


class BranchTask(DecoratedOperator, BranchPythonOperator):
    """The operator behind `@task.branch`."""

    custom_operator_name = "@task.branch"


class ShortCircuitTask(DecoratedOperator, ShortCircuitOperator):
    """The operator behind `@task.short_circuit`."""

    custom_operator_name = "@task.short_circuit"
