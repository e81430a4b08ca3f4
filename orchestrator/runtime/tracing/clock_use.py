"""Whether a file's text reads the clock, and lets it decide its tasks, as in one for each month.

Most files read the clock, for a `start_date` or an argument, and that shapes nothing.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress

from orchestrator.bundle import zipped

_CLOCKS = frozenset(
    {
        "now",
        "utcnow",
        "today",
        "yesterday",
        "tomorrow",
        "days_ago",
        "localtime",
        "gmtime",
        "time_ns",
    }
)
_CLOCKS_OF_TIME = frozenset({"time", "strftime"})  # as functions of the module `time`
_MENTION = re.compile(
    rf"\b({'|'.join(_CLOCKS)}|time\.strftime)\(|\btime\(\)|default_factory".encode()
)
_CONSTRUCTORS = frozenset({"__init__", "__post_init__"})
_CALLED_UNNAMED = re.compile(r"__\w+__|dag_policy|task_policy")  # by Python, or by us
_CALL_THEIR_FIRST = frozenset({"map", "starmap", "filter", "partial", "dag", "task_group"})
_IDS = frozenset({"task_id", "dag_id", "group_id"})
_NAMED_FIRST = frozenset({"DAG", "dag", "TaskGroup"})
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def clock_shapes_graph(files: Iterable[str]) -> bool:
    """Whether the date may decide the tasks of a DAG file, read as one with its helper modules."""
    module = _as_one_module(files)
    nodes = list(_run_on_loading(module, _called_by_name(module)))
    dated: set[str] = set()
    while more := {name for node in nodes for name in _dated_by(node, dated)} - dated:
        dated |= more
    return any(_is_dated(part, dated) for node in nodes for part in _shaping_parts(node))


def reads_clock(files: Iterable[str]) -> bool:
    """Whether a DAG file or its helper modules may ask for the time as they load.

    It looks further than `clock_shapes_graph`, as a false alarm costs a load only at a submission.
    """
    module = _as_one_module(files)
    called = _called_by_name(module).union(*map(_called_otherwise, ast.walk(module)))
    return any(map(_is_clock, _run_on_loading(module, called)))


def _as_one_module(files: Iterable[str]) -> ast.Module:
    """The files' statements, or none if no file mentions a clock."""
    sources, body = [], []
    for file in files:
        with suppress(OSError):
            sources.append(zipped.read_bytes(file))
    if any(map(_MENTION.search, sources)):
        for source in sources:
            with (
                suppress(SyntaxError, ValueError, RecursionError),
                warnings.catch_warnings(action="ignore"),
            ):
                body += ast.parse(source).body
    return ast.Module(body, [])


def _called_by_name(module: ast.Module) -> set[str | None]:
    """The names that are called, with the constructors if a class of these files is among them."""
    called = {_name(node.func) for node in ast.walk(module) if isinstance(node, ast.Call)}
    classes = {node.name for node in ast.walk(module) if isinstance(node, ast.ClassDef)}
    return called | _CONSTRUCTORS if called & classes else called


def _called_otherwise(node: ast.AST) -> Iterator[str | None]:
    """The functions that this node may cause to run, although no call has their name."""
    match node:
        case ast.FunctionDef(name, decorator_list=decorators):
            is_property = any(str(_name(each)).endswith("property") for each in decorators)
            yield from [name] if is_property or _CALLED_UNNAMED.fullmatch(name) else ()
        case ast.alias(name, str()):
            yield name
        case ast.Call(function, [first, *_]) if _name(function) in _CALL_THEIR_FIRST:
            yield _name(first)
        case ast.keyword("default_factory", factory):
            yield _name(factory)


def _run_on_loading(module: ast.Module, called: set[str | None]) -> Iterator[ast.AST]:
    """The nodes that run as the file loads: all but the bodies of tasks and their functions."""
    waiting: list[ast.AST] = [module]
    while waiting:
        node = waiting.pop()
        if isinstance(node, _Function):
            decorators = {_name(part) for each in node.decorator_list for part in ast.walk(each)}
            if "task" in decorators or not (node.name in called or "dag" in decorators):
                waiting += [*node.decorator_list, node.args]
                continue
        yield node
        waiting += ast.iter_child_nodes(node)


def _dated_by(node: ast.AST, dated: set[str]) -> Iterator[str]:
    """The names to which this statement gives a value that follows the clock."""
    match node:
        case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
            yield from [name] if _is_dated(value, dated) else ()
        case ast.Assign(targets, value) if _is_dated(value, dated):
            yield from (n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name))
        case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) if _is_dated(value, dated):
            yield name
        case ast.AugAssign(ast.Name(name), _, value) if _is_dated(value, dated):
            yield name
        case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "add"), [value]):
            yield from [name] if _is_dated(value, dated) else ()
        case ast.FunctionDef(name):
            returns = (each for each in ast.walk(node) if isinstance(each, ast.Return | ast.Yield))
            if any(_is_dated(each, dated) for each in returns):
                yield name


def _shaping_parts(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of a node that decide which tasks there are: conditions, loops and ids."""
    match node:
        case ast.For(iter=part) | ast.comprehension(iter=part) | ast.While(test=part):
            yield part
        case ast.If(test=part):
            yield part
        case ast.keyword(name, part) if name in _IDS:
            yield part
        case ast.Call(function, [part, *_]) if _name(function) in _NAMED_FIRST:
            yield part


def _is_dated(node: ast.AST, dated: set[str]) -> bool:
    match node:
        case ast.Name(name) | ast.Attribute(_, name) if name in dated:
            return True
        case ast.Call() if _is_clock(node):
            return True
        case ast.keyword("start_date" | "end_date" | "default_args"):
            return False
    return any(_is_dated(child, dated) for child in ast.iter_child_nodes(node))


def _is_clock(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name("time"), name)) if name in _CLOCKS_OF_TIME:
            return True
        case ast.Call(ast.Name("time"), [], []):
            return True
        case ast.keyword("default_factory", factory):
            return _name(factory) in _CLOCKS | _CLOCKS_OF_TIME
    return isinstance(node, ast.Call) and _name(node.func) in _CLOCKS


def _name(node: ast.AST) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)
