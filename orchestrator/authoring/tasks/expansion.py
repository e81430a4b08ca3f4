"""The arguments that vary among the tasks of one `expand` or `expand_kwargs`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from orchestrator.authoring.current import Context
from orchestrator.authoring.tasks.xcom_arg import XComArg, items_of
from orchestrator.authoring.templates.rendering import Resolvable
from orchestrator.core import limits
from orchestrator.core.spec.mapping import Combined, Fixed, Length


class Argument(NamedTuple):
    """The value of one mapped argument, for one index."""

    value: Any
    is_final: bool  # it is no template, whatever it looks like


class Expansion:
    """What a task or a group is mapped over. `sources` are results of tasks, or literal lists."""

    sources: Sequence[Any]

    def length(self) -> Length:
        """The formula by which the coordinator will work out the number of tasks."""
        lengths = tuple(
            source.length() if isinstance(source, XComArg) else Fixed(len(source))
            for source in self.sources
        )
        return lengths[0] if len(lengths) == 1 else Combined("product", lengths)

    def count(self) -> int:
        """The number of tasks, as a running task finds it."""
        total = 1
        for source in self.sources:
            total *= _count(source)
        return total

    def producers(self) -> set[str]:
        """The ids of the tasks whose results are mapped over."""
        results = (source for source in self.sources if isinstance(source, XComArg))
        return {task.task_id for result in results for task in result.roots}

    def arguments(self, index: int, context: Context) -> dict[str, Argument]:
        raise NotImplementedError

    def argument(self, name: str, index: int, context: Context) -> Argument | None:
        return self.arguments(index, context).get(name)


class CrossProduct(Expansion):
    """`expand()`: one task for each combination. The last argument varies fastest."""

    def __init__(self, by_name: Mapping[str, Any]) -> None:
        if not by_name:
            raise TypeError("expand() needs an argument to map over.")
        self.names = list(by_name)
        self.sources = [_source(f"expand({name}=…)", value) for name, value in by_name.items()]

    def arguments(self, index: int, context: Context) -> dict[str, Argument]:
        positions = zip(self.names, self.sources, self._positions(index), strict=True)
        return {name: _item(source, position, context) for name, source, position in positions}

    def argument(self, name: str, index: int, context: Context) -> Argument:
        which = self.names.index(name)
        return _item(self.sources[which], self._positions(index)[which], context)

    def _positions(self, index: int) -> list[int]:
        positions = []
        for source in reversed(self.sources[1:]):
            index, position = divmod(index, _count(source))
            positions.append(position)
        return [index, *reversed(positions)]


class ListOfKwargs(Expansion):
    """`expand_kwargs()`: one task for each dict of arguments."""

    def __init__(self, dicts: Any) -> None:
        source = _source("expand_kwargs()", dicts)
        for item in () if isinstance(source, XComArg) else source:
            if not isinstance(item, Mapping | XComArg):
                raise TypeError(f"expand_kwargs() takes a list of dicts, and {item!r:.60} is none.")
        self.sources = [source]

    def arguments(self, index: int, context: Context) -> dict[str, Argument]:
        given = _item(self.sources[0], index, context).value
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise TypeError(
                f"expand_kwargs() needs dicts of argument names, but item {index} is {given!r:.60}."
            )
        # As in Airflow, the values are templates even if a task made the dict.
        return {name: _resolved(value, context) for name, value in given.items()}


def _source(where: str, value: Any) -> Any:
    """Check something that is to be mapped over, and return it as a list or a task's result."""
    if isinstance(value, XComArg):
        value.length()  # refuses a named XCom
        return value
    if isinstance(value, str | bytes) or not isinstance(value, Sequence | Mapping):
        hint = " Use its .output." if hasattr(value, "output") else ""
        kind = type(value).__name__
        raise TypeError(f"{where} takes a list, a dict or the result of a task, not {kind}.{hint}")
    if len(value) > limits.MAP_LENGTH:
        raise ValueError(f"{where} has {len(value):,} items; the limit is {limits.MAP_LENGTH:,}.")
    return items_of(value)


def _count(source: Any) -> int:
    return source.count() if isinstance(source, XComArg) else len(source)


def _item(source: Any, position: int, context: Context) -> Argument:
    if isinstance(source, XComArg):
        return Argument(source.item(position), True)
    return _resolved(source[position], context)


def _resolved(value: Any, context: Context) -> Argument:
    if isinstance(value, Resolvable):
        return Argument(value.resolve(context), True)
    return Argument(value, False)


class MappedArgument(Resolvable):
    """What the function of a mapped task group gets in place of one item."""

    def __init__(self, expansion: Expansion, name: str, defaults: Mapping[str, Any]) -> None:
        self.expansion = expansion
        self.name = name
        self.defaults = defaults

    def inputs(self) -> Sequence[Any]:
        return [source for source in self.expansion.sources if isinstance(source, XComArg)]

    def resolve(self, context: Context) -> Any:
        index = context["ti"].map_index
        if argument := self.expansion.argument(self.name, index, context):
            return argument.value
        if self.name not in self.defaults:
            raise TypeError(f"Item {index} of expand_kwargs() has no {self.name!r}.")
        return self.defaults[self.name]

    def __repr__(self) -> str:
        return f"MappedArgument({self.name!r})"
