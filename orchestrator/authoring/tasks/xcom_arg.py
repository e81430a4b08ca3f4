"""The result of a task, as an argument of later tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from orchestrator.authoring import current
from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import XComNotFound
from orchestrator.authoring.graph.setup_teardown import TaskReference
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.templates.rendering import PLAIN_TYPES, Resolvable, template_fields_of
from orchestrator.core.records import RETURN_KEY, UNMAPPED
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.mapping import Combined, Length, ResultOf
from orchestrator.protocol.questions import CountItems, PullItem, PullXComs

if TYPE_CHECKING:
    from orchestrator.authoring.tasks.base_operator import BaseOperator


class XComArg(TaskReference, Resolvable):
    """Stands for a task's result in a DAG file, and is replaced by it when a later task runs.

    `length`, `count` and `item` let a mapped task read its own item and no other.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> XComArg:
        return object.__new__(PlainXComArg if cls is XComArg else cls)

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        raise NotImplementedError

    def length(self) -> Length:
        raise NotImplementedError

    def count(self) -> int:
        raise NotImplementedError

    def item(self, position: int) -> Any:
        raise NotImplementedError

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task, _ in self.iter_references()]

    @property
    def leaves(self) -> list[BaseOperator]:
        return self.roots

    def map(self, f: Callable[[Any], Any]) -> XComArg:
        if hasattr(f, "override") or not callable(f):
            raise TypeError("map() takes a plain function. To run a task per item, use expand().")
        return MapXComArg(self, f)

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        return ZipXComArg([self, *others], fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        return ConcatXComArg([self, *others])

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"The result of {self.roots[0].task_id!r} does not exist until the task has run, so it "
            "cannot be looped over or unpacked here. Use expand(), or result['key']."
        )

    @staticmethod
    def apply_upstream_relationship(op: Any, arg: Any) -> None:
        found: list[XComArg] = []
        find_results(arg, found, set())
        if found:
            op.set_upstream(found)


def find_results(value: Any, found: list[XComArg], seen: set[int]) -> None:
    """Add to `found` every task's result that lies anywhere inside `value`."""
    if isinstance(value, XComArg):
        found.append(value)
        return
    if isinstance(value, dict):
        inner: Any = value.values()
    elif isinstance(value, list | tuple | set):
        inner = value
    elif isinstance(value, Resolvable):
        inner = value.inputs()
    else:
        inner = [getattr(value, name, None) for name in template_fields_of(value)]
    if inner and id(value) not in seen:
        seen.add(id(value))
        for item in inner:
            if type(item) is not str and type(item) not in PLAIN_TYPES:
                find_results(item, found, seen)


class PlainXComArg(XComArg):
    """One XCom of one task, which is its return value unless a key is given."""

    def __init__(self, operator: BaseOperator, key: str = RETURN_KEY) -> None:
        self.operator = operator
        self.key = str.__str__(key)  # plain text, even of an enum's member

    def __getitem__(self, key: str) -> PlainXComArg:
        if not isinstance(key, str):
            raise TypeError(
                f"A task's result is indexed by the name of an XCom, not by {key!r}. "
                "Pass the whole result, and index it inside the next task."
            )
        return PlainXComArg(self.operator, key)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PlainXComArg):
            return NotImplemented
        return (self.operator, self.key) == (other.operator, other.key)

    def __hash__(self) -> int:
        return hash((self.operator, self.key))

    def __repr__(self) -> str:
        key = "" if self.key == RETURN_KEY else f", {self.key!r}"
        return f"XComArg({self.operator!r}{key})"

    def __str__(self) -> str:
        """Return a template that pulls the XCom, so that it works in an f-string."""
        task = self.operator
        arguments = f"task_ids={task.task_id!r}, dag_id={task.dag_id!r}, key={self.key!r}"
        return f"{{{{ task_instance.xcom_pull({arguments}) }}}}"

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        yield self.operator, self.key

    def length(self) -> Length:
        if self.key != RETURN_KEY:
            raise ValueError(
                f"Only a return value can be mapped over, not the XCom {self.key!r} of "
                f"{self.operator.task_id!r}. Add a task that returns it."
            )
        return ResultOf(self.operator.task_id)

    def count(self) -> int:
        if xcom_backends.is_custom():
            return len(self._from_backend())
        return current.supervisor().ask(CountItems(self.operator.task_id))

    def item(self, position: int) -> Any:
        if xcom_backends.is_custom():
            return self._from_backend()[position]()
        return xcom_backends.decode(
            current.supervisor().ask(PullItem(self.operator.task_id, position))
        )

    def _from_backend(self) -> Sequence[Callable[[], Any]]:
        """A reader for each item. The worker cannot split a value that it knows only by address."""
        ti, producer = current.task_instance(), self.operator
        key = producer.task_id
        if key not in ti._mapped_inputs:
            indexes = None if producer._mapped_by() else (UNMAPPED,)
            pull = PullXComs(ti.dag_id, ti.run_id, RETURN_KEY, (producer.task_id,), indexes)
            found = xcom_backends.pull(current.supervisor(), pull)
            ti._mapped_inputs[key] = (
                _readers_of(found[0].read() if found else ())
                if indexes
                else [each.read for each in found]
            )
        readers: Sequence[Callable[[], Any]] = ti._mapped_inputs[key]
        return readers

    def resolve(self, context: Context) -> Any:
        ti, producer = context["ti"], self.operator
        mapped_by = producer._mapped_by()
        same_group = mapped_by is not None and mapped_by is ti.task._mapped_by()
        indexes = (ti.map_index,) if same_group else None if mapped_by else (UNMAPPED,)
        pull = PullXComs(ti.dag_id, ti.run_id, self.key, (producer.task_id,), indexes)
        values = [each.read() for each in xcom_backends.pull(current.supervisor(), pull)]
        if mapped_by is not None and not same_group:
            if values or current.dialect() is Dialect.AIRFLOW_3:
                return values
        elif values:
            return values[0]
        if self.key == RETURN_KEY or producer.multiple_outputs:
            return None
        raise XComNotFound(
            f"Task {producer.task_id!r} pushed no XCom {self.key!r}. "
            "To read one key of a returned dict, give that task multiple_outputs=True."
        )


class _Derived(XComArg):
    """A list that is computed from the results of other tasks."""

    def __init__(self, parts: Sequence[XComArg]) -> None:
        for part in parts:
            if not isinstance(part, XComArg):
                raise TypeError(f"Only results of tasks can be combined, not {part!r:.60}.")
        self.parts = parts
        self.length()  # refuses a named XCom

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        for part in self.parts:
            yield from part.iter_references()

    def _lengths(self) -> tuple[Length, ...]:
        return tuple(part.length() for part in self.parts)

    def _lists(self, context: Context) -> list[list[Any]]:
        return [items_of(part.resolve(context)) for part in self.parts]


def items_of(value: Any) -> list[Any]:
    """The items of a list, or the (key, value) pairs of a dict."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        raise TypeError(f"Expected a list or a dict, not {type(value).__name__}.")
    return list(value)


class MapXComArg(_Derived):
    """`result.map(f)`: each item, passed through a function."""

    def __init__(self, source: XComArg, function: Callable[[Any], Any]) -> None:
        super().__init__([source])
        self.function = function

    def length(self) -> Length:
        return self.parts[0].length()

    def count(self) -> int:
        return self.parts[0].count()

    def item(self, position: int) -> Any:
        return self.function(self.parts[0].item(position))

    def resolve(self, context: Context) -> Any:
        return [self.function(item) for item in self._lists(context)[0]]


class ZipXComArg(_Derived):
    """`result.zip(...)`: the items of several results, side by side."""

    def __init__(self, parts: Sequence[XComArg], fillvalue: Any) -> None:
        self.fillvalue = fillvalue
        self.fills = fillvalue is not NOTSET
        super().__init__(parts)

    def length(self) -> Length:
        return Combined("max" if self.fills else "min", self._lengths())

    def count(self) -> int:
        return (max if self.fills else min)(part.count() for part in self.parts)

    def item(self, position: int) -> Any:
        return tuple(
            self.fillvalue if self.fills and position >= part.count() else part.item(position)
            for part in self.parts
        )

    def resolve(self, context: Context) -> Any:
        lists = self._lists(context)
        return [
            tuple(items[position] if position < len(items) else self.fillvalue for items in lists)
            for position in range((max if self.fills else min)(map(len, lists)))
        ]


class ConcatXComArg(_Derived):
    """`result.concat(...)`: the items of several results, one list after another."""

    def length(self) -> Length:
        return Combined("sum", self._lengths())

    def count(self) -> int:
        return sum(part.count() for part in self.parts)

    def item(self, position: int) -> Any:
        for part in self.parts[:-1]:
            if position < (count := part.count()):
                return part.item(position)
            position -= count
        return self.parts[-1].item(position)

    def resolve(self, context: Context) -> Any:
        return [item for items in self._lists(context) for item in items]


def _readers_of(value: Any) -> list[Callable[[], Any]]:
    items = list(value.items() if isinstance(value, Mapping) else value)
    return [partial(items.__getitem__, position) for position in range(len(items))]
