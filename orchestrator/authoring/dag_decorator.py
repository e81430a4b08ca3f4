"""`@dag`: a function that builds a DAG each time it is called."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from orchestrator.authoring.dag import DAG


def dag(dag_id: Any = "", *dag_args: Any, **dag_kwargs: Any) -> Any:
    if callable(dag_id):
        return dag()(dag_id)

    def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
        @wraps(function)
        def build(*args: Any, **kwargs: Any) -> DAG:
            call = inspect.signature(function).bind(*args, **kwargs)
            call.apply_defaults()
            with DAG(dag_id or function.__name__, *dag_args, **dag_kwargs) as built:
                built.doc_md = built.doc_md or function.__doc__
                function(**{name: built.param(name, value) for name, value in _named(call).items()})
            return built

        return build

    return decorate


def _named(call: inspect.BoundArguments) -> dict[str, Any]:
    """Without the * and ** parameters that got nothing."""
    parameters = call.signature.parameters
    gathering = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {
        name: value
        for name, value in call.arguments.items()
        if value or parameters[name].kind not in gathering
    }
