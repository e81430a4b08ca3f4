"""Telling an import that only asks what this Airflow has from one that needs its answer.

Code for several versions tries one import and falls back on another, or asks `hasattr`. A stand-in
would send it down the branch that cannot work, so a probe finds only what works.
"""

import ast
import linecache
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import pairwise
from types import FrameType

from orchestrator.airflow_compat.names import catalog, lookup

_MACHINERY = ("orchestrator.", "importlib", "_frozen_importlib", "pkgutil")
_CAUGHT = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}
_last_resort: ContextVar[bool] = ContextVar("last_resort", default=False)


def importer() -> FrameType:
    """The frame of the code that is importing."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_MACHINERY):
        frame = frame.f_back
    return frame


@contextmanager
def as_last_resort() -> Iterator[None]:
    """Take nothing in the block for a probe, because every fallback has failed."""
    token = _last_resort.set(True)
    try:
        yield
    finally:
        _last_resort.reset(token)


def is_probing(frame: FrameType, module: str | None = None) -> bool:
    """Whether the frame can do without what it asks for.

    With `module`, it is about that module. A `from` import is judged later, by its names.
    """
    if _last_resort.get():
        return False
    linecache.lazycache(frame.f_code.co_filename, frame.f_globals)  # it may be in a zip file
    nodes = _enclosing(frame.f_code.co_filename, frame.f_lineno)
    sources = (f"{node.module}." for node in nodes if isinstance(node, ast.ImportFrom))
    if module and any(source.startswith(f"{module}.") for source in sources):
        return False
    for outer, inner in reversed(list(pairwise([*nodes, None]))):
        match outer:
            case (
                ast.Call(func=ast.Name("hasattr"))
                | ast.Call(func=ast.Name("getattr"), args=[_, _, _])
            ):
                return True
            case ast.Try() if inner in outer.body and _only_imports(inner):
                if handlers := [each for each in outer.handlers if _catches(each.type)]:
                    return _has_a_way_on(handlers[0])
            case ast.With(items=[ast.withitem(ast.Call() as call)]) if _only_imports(inner):
                if ast.unparse(call.func).endswith("suppress") and any(map(_catches, call.args)):
                    return True
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                break
    return False


@lru_cache(maxsize=16)
def _tree(file: str) -> ast.AST:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _enclosing(file: str, line: int) -> list[ast.AST]:
    """The nodes that span a line, from the outermost in."""

    def spanning(node: ast.AST) -> Iterator[ast.AST]:
        for child in ast.iter_child_nodes(node):
            if getattr(child, "lineno", line + 1) <= line <= getattr(child, "end_lineno", 0):
                yield child
                yield from spanning(child)

    return list(spanning(_tree(file)))


def _only_imports(statement: ast.AST | None) -> bool:
    """Whether it imports or looks something up, unlike work that a `try` merely guards."""
    if statement is None:
        return False
    calls = (ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all("import" in called or called == "getattr" for called in calls)


def _catches(caught: ast.expr | None) -> bool:
    return caught is None or any(getattr(node, "id", None) in _CAUGHT for node in ast.walk(caught))


def _has_a_way_on(handler: ast.ExceptHandler) -> bool:
    """Whether the fallback does better than a stand-in would."""
    if any(isinstance(statement, ast.Raise) for statement in handler.body):
        return False
    wanted = [
        (node.module, alias.name)
        for node in ast.walk(handler)
        if isinstance(node, ast.ImportFrom) and node.module and _is_core(node.module)
        for alias in node.names
    ]
    return not wanted or any(_works(module, name) for module, name in wanted)


def _is_core(module: str) -> bool:
    is_provider = module.startswith("airflow.providers.") and not module.startswith(lookup.STANDARD)
    return module.partition(".")[0] == "airflow" and not is_provider


def _works(module: str, name: str) -> bool:
    served = lookup.modules()
    if f"{module}.{name}" in served or (module in served and lookup.location_of(module, name)):
        return True
    found = ((catalog.definition_of(module, name, each), each) for each in catalog.BOTH)
    return any(it and (it.entry != "" or catalog.served_as(it, each)) for it, each in found)
