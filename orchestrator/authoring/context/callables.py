"""Calling a user's function with the parts of the context that it asks for."""

import inspect
from collections import ChainMap
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from functools import partial
from types import CoroutineType, FunctionType, GeneratorType
from typing import Any

from orchestrator.authoring.assets.definitions import Metadata
from orchestrator.authoring.logs import task_log
from orchestrator.core.errors import did_you_mean

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def parameters_of(function: Callable[..., Any]) -> tuple[Sequence[str], Sequence[str], bool]:
    """A function's positional names, its keyword-only names, and whether it has `**kwargs`."""
    if type(function) is FunctionType and not vars(function):
        code = function.__code__  # much faster than `inspect.signature`
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        return names[: code.co_argcount], names[code.co_argcount :], takes_any
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions do not say
        return (), (), False
    return (
        [each.name for each in parameters if each.kind in _POSITIONAL],
        [each.name for each in parameters if each.kind is each.KEYWORD_ONLY],
        any(each.kind is each.VAR_KEYWORD for each in parameters),
    )


def check_parameters(function: Callable[..., Any], names: Iterable[str]) -> None:
    """Raise a TypeError, with a hint, if the function does not take one of these names."""
    positional, by_keyword, takes_any = parameters_of(function)
    for name in () if takes_any else names:
        if name not in positional and name not in by_keyword:
            hint = did_you_mean(name, [*positional, *by_keyword])
            called = getattr(function, "__name__", type(function).__name__)
            raise TypeError(f"{called}() has no parameter {name!r}.{hint}")


def determine_kwargs(
    func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Pick those of `kwargs` that the function names, or all of them if it has `**kwargs`."""
    positional, by_keyword, takes_any = parameters_of(func)
    for name in positional[: len(args)]:
        if name in kwargs:
            raise ValueError(
                f"The parameter {name!r} gets a value by position, but the context or op_kwargs "
                "has that name too. Rename it, or pass it by keyword."
            )
    if takes_any:
        return dict(kwargs)
    return {name: kwargs[name] for name in (*positional, *by_keyword) if name in kwargs}


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs))


def call_with_context(
    function: Callable[..., Any],
    args: Collection[Any],
    kwargs: Mapping[str, Any],
    context: Mapping[str, Any] | None,
) -> Any:
    """Call a function with these arguments, and whatever else it names from the context."""
    offered: Mapping[str, Any] = ChainMap(kwargs, context or {})  # type: ignore[arg-type]
    return finish_call(function(*args, **determine_kwargs(function, args, offered)), context)


def _innermost(function: Any) -> Any:
    """The plain function inside any decorators, partials and callable objects."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _innermost(function.func)
    is_plain = inspect.isroutine(function) or not callable(function)
    return function if is_plain else inspect.unwrap(type(function).__call__)


def yields(function: Any) -> bool:
    return inspect.isgeneratorfunction(_innermost(function))


def is_async_callable(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        _innermost(function)
    )


def finish_call(result: Any, context: Mapping[str, Any] | None) -> Any:
    """Run what an `async def` or a function that yields `Metadata` has only begun."""
    if isinstance(result, CoroutineType):
        import asyncio

        return asyncio.run(result)
    if isinstance(result, GeneratorType):
        return _exhaust(result, context or {})
    return result


def _exhaust(generator: Generator[Any, None, Any], context: Mapping[str, Any]) -> Any:
    """Run a generator to its end, record the `Metadata` that it yields, and return its result."""
    warned = False
    while True:
        try:
            item = next(generator)
        except StopIteration as end:
            return end.value
        if isinstance(item, Metadata):
            context["outlet_events"].record(item)
        elif not warned:
            warned = True
            task_log.warning("What a task yields is dropped, unless it is Metadata. Return a list.")
