"""Watching the calls of one of Python's own functions, unnoticed by the code that uses it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from types import FunctionType
from typing import Any


@contextmanager
def wrapped(owner: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Have calls of a function go to `around`, which gets the original as its first argument."""
    original = vars(owner)[name]
    stand_in: object
    if isinstance(original, classmethod):
        stand_in = classmethod(
            lambda cls, /, *given, **named: around(original.__get__(None, cls), *given, **named)
        )
    elif isinstance(original, FunctionType):
        stand_in = update_wrapper(
            lambda *given, **named: around(original, *given, **named), original
        )
    else:
        stand_in = _BuiltIn(owner.__name__, name, original, around)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _BuiltIn:
    """Like a built-in function, it stays unbound in a class, and is copied and pickled by name."""

    def __init__(
        self, module: str, name: str, original: Callable[..., Any], around: Callable[..., Any]
    ) -> None:
        update_wrapper(self, original, updated=())
        self.__module__, self._name = module, name
        self._original, self._around = original, around

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        return self._around(self._original, *given, **named)

    def __reduce__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        """So that it is found in `os.supports_fd` and its like."""
        return other is self or other is inspect.unwrap(self)

    def __hash__(self) -> int:
        return hash(inspect.unwrap(self))
