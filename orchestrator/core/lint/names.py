"""Resolves a name in a DAG file to its definition, there or in a nearby module. Nothing is run."""

import ast
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import PurePosixPath
from typing import NamedTuple

Function = ast.FunctionDef | ast.Lambda
Reader = Callable[[str], bytes | None]  # a file's text, by its path from the root

_MOST_HOPS = 10  # modules may import a name from each other
_EVERYWHERE = range(sys.maxsize)
_LINE = attrgetter("line")


class _Imported(NamedTuple):
    """A name that an import has brought in, by the dotted path that it comes from."""

    level: int  # how many dots lead the import
    parts: tuple[str, ...]


class _Definition(NamedTuple):
    """One place at which a name is bound."""

    value: ast.AST | _Imported | None  # None for a parameter
    line: int
    scope: range  # the lines that can see it


class Module:
    """One parsed file, and the names that it defines."""

    def __init__(self, path: str, text: bytes) -> None:
        self.folder, self.text = PurePosixPath(path).parent, text

    @cached_property
    def nodes(self) -> dict[ast.AST, None]:
        try:
            return dict.fromkeys(ast.walk(ast.parse(self.text)))
        except (SyntaxError, ValueError, RecursionError):
            return {}  # it was written for another Python than this one

    def meaning_of(self, name: str, line: int) -> ast.AST | _Imported | None:
        """Return what a name was last set to above that line, or else below it.

        The innermost scope that has the name counts.
        """
        for scope in (*reversed(self._functions_around.get(line, ())), _EVERYWHERE):
            if definitions := self._definitions.get((name, scope)):
                return definitions[bisect_left(definitions, line, key=_LINE) - 1].value
        return None

    @cached_property
    def _functions_around(self) -> dict[int, list[range]]:
        """By line, the ranges of the functions around it, the outermost first."""
        found: dict[int, list[range]] = {}
        for scope in (lines_of(node) for node in self.nodes if isinstance(node, Function)):
            for line in scope:
                found.setdefault(line, []).append(scope)
        return found

    @cached_property
    def _definitions(self) -> dict[tuple[str, range], list[_Definition]]:
        found: dict[tuple[str, range], list[_Definition]] = {}
        for scope in self.nodes:
            if isinstance(scope, ast.Module | Function):
                for name, definition in _defined_in(scope):
                    found.setdefault((name, definition.scope), []).append(definition)
        return {key: sorted(definitions, key=_LINE) for key, definitions in found.items()}


class Names:
    """Resolves names in one file, following its imports within the bundle."""

    def __init__(self, file: str, text: bytes, read: Reader) -> None:
        self._read = read
        self.own = Module(file, text)
        self._modules: dict[str, Module | None] = {file: self.own}

    def resolve(self, node: ast.AST | None) -> ast.AST | None:
        """Return what `name` or `module.name` stands for, if that shows. Other nodes stay as is."""
        if not isinstance(node, ast.Name | ast.Attribute):
            return node
        *attributes, name = chain(node)
        rest = [link.attr for link in reversed(attributes) if isinstance(link, ast.Attribute)]
        if not isinstance(name, ast.Name) or len(rest) < len(attributes):
            return None
        module = next(m for m in self._modules.values() if m and name in m.nodes)
        meaning = module.meaning_of(name.id, name.lineno)
        for _ in range(_MOST_HOPS):
            if not isinstance(meaning, _Imported):
                return None if rest else meaning
            *path, last = *meaning.parts, *rest
            if (found := self._imported(module, meaning.level, path)) is None:
                break
            module, meaning, rest = found, found.meaning_of(last, sys.maxsize - 1), []
        return None

    def _imported(self, by: Module, level: int, path: list[str]) -> Module | None:
        above = by.folder.parts[: len(by.folder.parts) + 1 - level] if level else ()
        for file in ("/".join([*above, *path]) + ".py", "/".join([*above, *path, "__init__.py"])):
            if file not in self._modules:
                text = self._read(file)
                self._modules[file] = None if text is None else Module(file, text)
            if self._modules[file]:
                return self._modules[file]
        return None


def binding(node: ast.AST) -> tuple[str, ast.expr] | None:
    """Return the name and the value, if the node assigns to one plain name."""
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
            return name, value
    return None


def _defined_in(scope: ast.Module | Function) -> Iterator[tuple[str, _Definition]]:
    lines = _EVERYWHERE
    if not isinstance(scope, ast.Module):
        lines = lines_of(scope)
        for parameter in (*scope.args.args, *scope.args.kwonlyargs):
            yield parameter.arg, _Definition(None, scope.lineno, lines)
    for node in own_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, _Definition(node, node.lineno, lines)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((name, _Definition(it, node.lineno, lines)) for name, it in _imports(node))
        elif bound := binding(node):
            yield bound[0], _Definition(bound[1], bound[1].lineno, lines)


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, _Imported]]:
    for alias in node.names:
        parts = tuple(alias.name.split("."))
        if isinstance(node, ast.ImportFrom):
            above = node.module.split(".") if node.module else ()
            yield alias.asname or alias.name, _Imported(node.level, (*above, *parts))
        else:
            yield alias.asname or parts[0], _Imported(0, parts if alias.asname else parts[:1])


def lines_of(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a scope, without the insides of the functions and classes in it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)


def chain(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the links of a call chain: `a.b(1)(2)`, then `a.b(1)`, `a.b` and `a`."""
    yield node
    if isinstance(node, ast.Call | ast.Attribute):
        yield from chain(node.func if isinstance(node, ast.Call) else node.value)


def last_name(node: ast.expr) -> str:
    """Return `c` for `a.b.c`, and "" for what is not a name."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def text_of(node: ast.AST | None) -> str | None:
    """Return the value of a string literal, or None for any other node."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
