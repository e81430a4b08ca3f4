"""What `@task` makes of a function: calling it adds a task to the DAG."""

import copy
import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property, update_wrapper
from types import SimpleNamespace
from typing import Any, Self

from orchestrator.authoring import current
from orchestrator.authoring.context.callables import check_parameters, parameters_of
from orchestrator.authoring.context.task_context import context_names
from orchestrator.authoring.graph import scope
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.default_args import defaults_for
from orchestrator.authoring.tasks.expansion import CrossProduct, Expansion, ListOfKwargs
from orchestrator.authoring.tasks.mapped_operator import (
    MappedOperator,
    OperatorPartial,
    refuse_repeats,
)
from orchestrator.authoring.tasks.xcom_arg import PlainXComArg
from orchestrator.core.spec.dag import TriggerRule


class TaskFunction:
    """A function under `@task`. Calling it, or its `expand`, adds a task and gives its result."""

    is_setup = False
    is_teardown = False
    returns_dag_result = False

    def __init__(
        self,
        function: Callable[..., Any],
        operator_class: type[BaseOperator],
        kwargs: Mapping[str, Any],
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self.operator_class = operator_class
        self.kwargs = dict(kwargs)
        self.on_failure_fail_dagrun = self.kwargs.pop("on_failure_fail_dagrun", False)
        self.shared: Mapping[str, Any] = kwargs.get("op_kwargs") or {}
        if parameters_of(function)[0][:1] in (("self",), ["self"]):
            raise TypeError("@task takes a function, not a method. Define it inside the method.")

    def __repr__(self) -> str:
        return f"<@task {self._name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> PlainXComArg:
        op_kwargs = {**self.shared, **kwargs}
        if current.inspecting():
            self._check_call(args, op_kwargs)
        build: Callable[..., BaseOperator] = self.operator_class
        return self._finish(build(**self._arguments(op_kwargs), op_args=args))

    def override(self, **kwargs: Any) -> Self:
        twin = copy.copy(self)
        fails_run = kwargs.pop("on_failure_fail_dagrun", self.on_failure_fail_dagrun)
        twin.kwargs, twin.on_failure_fail_dagrun = {**self.kwargs, **kwargs}, fails_run
        return twin

    def partial(self, **shared: Any) -> Self:
        self._check_names("partial", shared)
        twin = copy.copy(self)
        twin.shared = {**self.shared, **shared}
        return twin

    def expand(self, **mapped: Any) -> PlainXComArg:
        self._check_names("expand", mapped)
        refuse_repeats(self.shared, mapped)
        if current.inspecting():
            self._check_call((), {**self.shared, **mapped})
        expansion = CrossProduct(mapped)
        # Airflow refuses only this spelling. In the others the task waits for its input.
        if self.kwargs.get("trigger_rule") == TriggerRule.ALWAYS and expansion.producers():
            raise ValueError(
                f"{self._name}() is mapped over a task's result, so its trigger rule cannot be "
                "'always'."
            )
        return self._expand(expansion, strict=False)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> PlainXComArg:
        return self._expand(ListOfKwargs(kwargs), strict)

    def _expand(self, expansion: Expansion, strict: bool) -> PlainXComArg:
        partial = OperatorPartial(self.operator_class, self._arguments(self.shared))
        task = MappedOperator.build(
            self.operator_class, partial.kwargs, expansion, strict=strict, into_op_kwargs=True
        )
        return self._finish(task)

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _arguments(self, op_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        arguments = {**self.kwargs, "python_callable": self.function, "op_kwargs": op_kwargs}
        task_id = arguments.get("task_id") or self._name
        group = arguments.get("task_group")
        if dag := arguments.get("dag") or scope.current_dag(group):
            prefix = (group or scope.current_group(dag)).child_id("")
            task_id = dag._numbering.free(task_id, prefix)
        arguments["task_id"] = task_id
        if self.operator_class._has_one_output:
            arguments["multiple_outputs"] = False
        elif arguments.get("multiple_outputs") is None:
            by_default = defaults_for(arguments).get("multiple_outputs", False)
            arguments["multiple_outputs"] = self._returns_dict or by_default
        if self.is_teardown and "trigger_rule" in arguments:
            raise ValueError("A teardown has a trigger rule of its own, so give it none.")
        return arguments

    def _finish(self, task: BaseOperator) -> PlainXComArg:
        if self.is_setup:
            task.as_setup()
        if self.is_teardown:
            task.as_teardown()
        if self.on_failure_fail_dagrun:
            task.on_failure_fail_dagrun = True
        if self.returns_dag_result:
            task.returns_dag_result = True
        if not (task.doc or task.doc_md or task.doc_rst or task.doc_json or task.doc_yaml):
            task.doc_md = self.function.__doc__
        return task.output

    @cached_property
    def _returns_dict(self) -> bool:
        returned = getattr(self.function, "__annotations__", {}).get("return")
        if isinstance(returned, str):
            only_return: Any = SimpleNamespace(__annotations__={"return": returned})
            names = getattr(inspect.unwrap(self.function), "__globals__", {})
            try:
                returned = typing.get_type_hints(only_return, names)["return"]
            except (NameError, AttributeError, TypeError, SyntaxError):
                return False
        if typing.get_origin(returned) is typing.Annotated:
            returned = typing.get_args(returned)[0]
        kind = typing.get_origin(returned) or returned
        return isinstance(kind, type) and issubclass(kind, Mapping)

    def _check_names(self, method: str, names: Mapping[str, Any]) -> None:
        check_parameters(self.function, names)
        for name in sorted(context_names(current.dialect()).intersection(names)):
            raise ValueError(f"{method}() cannot give {name!r}: the context has that name.")

    def _check_call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """Raise if the arguments, with those from the context, do not fit the function."""
        signature, from_context = inspect.signature(self.function), context_names(current.dialect())
        try:
            given = signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            check_parameters(self.function, kwargs)
            raise TypeError(f"{self._name}() cannot be called this way: {error}.") from None
        for name, parameter in signature.parameters.items():
            has_default = parameter.default is not parameter.empty
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if name in from_context and has_default and parameter.default is not None:
                raise ValueError(
                    f"The context supplies {self._name}()'s parameter {name!r}, so its default "
                    "can only be None. Rename it to keep the default."
                )
            if not (has_default or name in given or name in from_context):
                raise TypeError(f"{self._name}() needs the argument {name!r}.")
