"""`Operator.partial(...).expand(...)`, with the arguments of whichever class it is called on.

In each pair of overloads, the first gives an editor the names, and the second takes any part of
them. No type says "these parameters, but all optional".
"""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, overload

from orchestrator.authoring.tasks.mapped_operator import MappedOperator, OperatorPartial

_P = ParamSpec("_P")

class _Expandable(OperatorPartial, Generic[_P]):
    @overload
    def expand(self, *args: _P.args, **kwargs: _P.kwargs) -> MappedOperator:
        """Add a task for each combination of the items of these lists."""

    @overload
    def expand(self, **mapped: Any) -> MappedOperator: ...

class _Partial(Generic[_P]):
    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Expandable[_P]:
        """Begin a mapped task with the arguments that all share. `expand` takes those that vary."""

    @overload
    def __call__(self, **kwargs: Any) -> _Expandable[_P]: ...

class PartialMethod:
    def __get__(self, instance: object, owner: Callable[_P, Any]) -> _Partial[_P]: ...
