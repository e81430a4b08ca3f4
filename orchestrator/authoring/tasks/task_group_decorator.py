"""`@task_group`: a function that builds a group each time it is called."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, update_wrapper
from typing import Any

from orchestrator.authoring.context.callables import check_parameters, parameters_of
from orchestrator.authoring.graph.task_group import TaskGroup
from orchestrator.authoring.tasks.expansion import (
    CrossProduct,
    Expansion,
    ListOfKwargs,
    MappedArgument,
)
from orchestrator.authoring.tasks.mapped_operator import refuse_repeats
from orchestrator.authoring.tasks.xcom_arg import XComArg


def task_group(python_callable: Any = None, **options: Any) -> Any:
    """Decorate a function so that each call builds a group of the tasks that it makes."""
    if callable(python_callable):
        return GroupFunction(python_callable, options, {})
    if python_callable is not None:
        options["group_id"] = python_callable
    return partial(task_group, **options)


class GroupFunction:
    """What `@task_group` makes of a function. It can be called, or mapped with `expand`."""

    def __init__(
        self, function: Callable[..., Any], options: Mapping[str, Any], shared: Mapping[str, Any]
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self.options = options
        self.shared = shared

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._build(None, args, kwargs)

    def override(self, **options: Any) -> "GroupFunction":
        return GroupFunction(self.function, {**self.options, **options}, self.shared)

    def partial(self, **shared: Any) -> "GroupFunction":
        check_parameters(self.function, shared)
        return GroupFunction(self.function, self.options, {**self.shared, **shared})

    def expand(self, **mapped: Any) -> Any:
        check_parameters(self.function, mapped)
        refuse_repeats(self.shared, mapped)
        return self._expand(CrossProduct(mapped), mapped)

    def expand_kwargs(self, kwargs: Any) -> Any:
        positional, by_keyword, takes_any = parameters_of(self.function)
        if takes_any:
            raise TypeError("expand_kwargs() needs a group's function to name its parameters.")
        names = [name for name in (*positional, *by_keyword) if name not in self.shared]
        return self._expand(ListOfKwargs(kwargs), names)

    def _expand(self, expansion: Expansion, names: Iterable[str]) -> Any:
        parameters = inspect.signature(self.function).parameters
        defaults = {
            name: each.default
            for name, each in parameters.items()
            if each.default is not each.empty
        }
        mapped = {name: MappedArgument(expansion, name, defaults) for name in names}
        return self._build(expansion, (), mapped)

    def _build(
        self, expansion: Expansion | None, args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        options = {"add_suffix_on_collision": True, **self.options}
        options["group_id"] = options.get("group_id") or self.function.__name__
        options.setdefault("tooltip", self.function.__doc__ or "")
        options.setdefault("doc_md", self.function.__doc__)
        with TaskGroup(**options) as group:
            if expansion:
                group._map_over(expansion)
            result = self.function(*args, **{**self.shared, **kwargs})
        if expansion:
            XComArg.apply_upstream_relationship(group, expansion.sources)
        return group if result is None else result
