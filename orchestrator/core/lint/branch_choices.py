"""Reads from a branch's source which tasks it can choose.

A branch counts as choosing only one task at a time if its source shows that.
"""

import ast
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from orchestrator.core.lint.names import Function, Names, binding, last_name, own_nodes, text_of

_GIVE_TEXT = {"str", "format", "join", "lower", "upper", "strip", "replace"}
_GIVE_LISTS = {"list", "set", "sorted", "split", "sample"}
_PICK_ONE = {"choice", "min", "max"}


class Unnamed(Enum):
    """A choice whose ids are known only when the task runs."""

    ONE = auto()
    SEVERAL = auto()
    UNSEEN = auto()  # it may be either


class Choice(NamedTuple):
    """One answer that a branch can give: the ids that it names, or else how many they are."""

    of: tuple[str, ...] | Unnamed
    line: int | None = None  # None in another file


class Choices:
    """Follows the values that a branch returns through the names in its file."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._followed: set[ast.AST] = set()

    def returned_by(self, function: Function) -> Iterator[Choice]:
        """Yield the choices that the function's return statements can give."""
        if isinstance(function, ast.Lambda):
            yield from self.given_by(function.body)
            return
        promised = ast.unparse(function.returns).strip("'") if function.returns else ""
        is_text = promised in ("str", "str | None", "Optional[str]")
        for node in own_nodes(function):
            if isinstance(node, ast.Return) and node.value:
                for choice in self.given_by(node.value, function):
                    yield Choice(Unnamed.ONE) if is_text and choice.of is Unnamed.UNSEEN else choice

    def given_by(self, value: ast.expr, inside: Function | None = None) -> Iterator[Choice]:
        """Yield the choices that an expression can give, within the function `inside`."""
        line = value.lineno if value in self._names.own.nodes else None
        match value:
            case ast.Constant(name):
                yield Choice((name,) if isinstance(name, str) else (), line)
            case ast.IfExp(_, first, second):
                yield from self.given_by(first, inside)
                yield from self.given_by(second, inside)
            case ast.BoolOp(_, parts):
                yield from (choice for part in parts for choice in self.given_by(part, inside))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items) if all(map(text_of, items)):
                yield Choice(tuple(filter(None, map(text_of, items))), line)
            case _:
                yield from map(Choice, set(self._kinds(value, inside)))

    def _kinds(self, value: ast.AST | None, inside: Function | None) -> Iterator[Unnamed]:
        """Yield how many tasks an expression may name, when its ids cannot be read off."""
        match value:
            case ast.JoinedStr():
                yield Unnamed.ONE
            case ast.List([item]) | ast.Tuple([item]) if not isinstance(item, ast.Starred):
                yield Unnamed.ONE
            case ast.List() | ast.Tuple() | ast.Set() | ast.ListComp() | ast.SetComp():
                yield Unnamed.SEVERAL
            case ast.BinOp(left, _, right):
                is_text = any(text_of(v) or isinstance(v, ast.JoinedStr) for v in (left, right))
                yield Unnamed.ONE if is_text else Unnamed.UNSEEN
            case ast.Name(name) if inside and (bound := _bound_to(name, inside)):
                yield from self._behind(bound, inside)
            case ast.Name() | ast.Attribute():
                yield from self._behind([self._names.resolve(value)], None)
            case ast.Subscript(table, key) if not isinstance(key, ast.Slice):
                yield from self._behind(self._items_of(table), inside)
            case ast.Call(ast.Attribute(table, "get"), [_, *default]):
                yield from self._behind([*self._items_of(table), *default], inside)
            case ast.Call(callee, [options]) if last_name(callee) in _PICK_ONE:
                kinds = set(self._behind(self._items_of(options), inside))
                yield Unnamed.SEVERAL if Unnamed.SEVERAL in kinds else Unnamed.ONE
            case ast.Call(callee) if last_name(callee) in _GIVE_TEXT | _GIVE_LISTS:
                yield Unnamed.ONE if last_name(callee) in _GIVE_TEXT else Unnamed.SEVERAL
            case ast.Call(callee) if isinstance(called := self._names.resolve(callee), Function):
                yield from self._behind([called], None)
            case _:
                yield Unnamed.UNSEEN

    def _behind(self, values: list[ast.AST | None], inside: Function | None) -> Iterator[Unnamed]:
        """Yield how many tasks each value names, for values that are reached through a name.

        Their ids are left out, as they may never be returned as they stand.
        """
        for value in values:
            if not isinstance(value, ast.expr | ast.FunctionDef):
                yield Unnamed.UNSEEN
            elif value not in self._followed:
                self._followed.add(value)
                if isinstance(value, Function):
                    found = list(self.returned_by(value))
                else:
                    found = list(self.given_by(value, inside))
                self._followed.remove(value)
                yield from (_kind_of(choice, value) for choice in found)

    def _items_of(self, table: ast.expr) -> list[ast.AST | None]:
        match self._names.resolve(table):
            case ast.Dict(_, items) | ast.List(items) | ast.Tuple(items) if items:
                return [*items]
        return [None]


def _kind_of(choice: Choice, value: ast.AST) -> Unnamed:
    if isinstance(value, ast.List | ast.Set):
        return Unnamed.SEVERAL  # a list that is kept may yet grow
    if isinstance(choice.of, Unnamed):
        return choice.of
    return Unnamed.SEVERAL if len(choice.of) > 1 else Unnamed.ONE


def _bound_to(name: str, function: Function) -> list[ast.AST | None]:
    bindings = filter(None, map(binding, own_nodes(function)))
    return [value for bound, value in bindings if bound == name]
