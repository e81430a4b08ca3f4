"""What a DAG file's text says that its graph does not. The file is read, and never run."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from orchestrator.core.spec import TaskSpec

Function = ast.FunctionDef | ast.Lambda

_CLOCKS = {"now", "utcnow", "today", "yesterday", "tomorrow", "days_ago"}
_TIME_ZONES = {"tz", "tzinfo", "timezone", "timezone_name"}
_NAMES_CHOICES = ("follow_task_ids_if_true", "follow_task_ids_if_false")
_TAKES_START_DATE = re.compile(r"DAG|dag|task|\w*(Operator|Sensor)")
_FAILING_COMMAND = re.compile(r"\bexit\s+[1-9]|^\s*false\s*$")


class Choice(NamedTuple):
    names: tuple[str, ...] | None  # None for a list that is put together when the task runs
    line: int


class _Definition(NamedTuple):
    value: ast.AST | None  # None for a parameter
    line: int
    scope: range  # the lines that can see it


class SourceFile:
    def __init__(self, text: bytes) -> None:
        self._text = text

    def choices_of(self, branch: TaskSpec) -> list[Choice]:
        """What the branch's function can be seen to return."""
        function = self._function_of(branch)
        if function is None:
            call = self._call_of(branch)
            given = (_argument(call, name) for name in _NAMES_CHOICES if call)
            return [choice for value in given if value for choice in self._choices(value, None)]
        if isinstance(function, ast.Lambda):
            return list(self._choices(function.body, function))
        returned = [n.value for n in _own_nodes(function) if isinstance(n, ast.Return) and n.value]
        return [choice for value in returned for choice in self._choices(value, function)]

    def fails_on_purpose(self, task: TaskSpec) -> bool:
        """As a watcher does, to turn the run red."""
        if function := self._function_of(task):
            return any(map(_is_failure, _own_nodes(function)))
        command = (call := self._call_of(task)) and _argument(call, "bash_command")
        return bool(command and _FAILING_COMMAND.search(_text(command) or ""))

    def moving_start_dates(self) -> Iterator[tuple[ast.Call, ast.expr]]:
        """Each call that is given a start_date read from the clock, with that reading."""
        if b"start_date" not in self._text:
            return
        for call in self._calls:
            if _TAKES_START_DATE.fullmatch(_last_name(call.func)):
                defaults = self._resolve(_argument(call, "default_args"))
                date = _argument(call, "start_date") or _entry(defaults, "start_date")
                if date and (clock := self._clock_in(date, set())):
                    yield call, clock

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        try:
            return list(ast.walk(ast.parse(self._text)))
        except (SyntaxError, ValueError, RecursionError):
            return []  # it was written for another Python than this one

    @cached_property
    def _calls(self) -> list[ast.Call]:
        return [node for node in self._nodes if isinstance(node, ast.Call)]

    @cached_property
    def _calls_by_line(self) -> dict[int, list[ast.Call]]:
        found: dict[int, list[ast.Call]] = {}
        for call in self._calls:
            for line in range(call.lineno, (call.end_lineno or call.lineno) + 1):
                found.setdefault(line, []).append(call)
        return found

    @cached_property
    def _definitions(self) -> dict[str, list[_Definition]]:
        found: dict[str, list[_Definition]] = {}
        for scope in self._nodes:
            if isinstance(scope, ast.Module | ast.FunctionDef):
                for name, definition in _defined_in(scope):
                    found.setdefault(name, []).append(definition)
        return found

    def _resolve(self, node: ast.AST | None) -> ast.AST | None:
        """What a name was last set to above its use, or else below it, in the innermost scope."""
        if not isinstance(node, ast.Name):
            return node
        visible = [d for d in self._definitions.get(node.id, ()) if node.lineno in d.scope]
        nearest = max(
            visible, key=lambda d: (d.scope.start, d.line < node.lineno, d.line), default=None
        )
        return nearest.value if nearest else None

    def _call_of(self, task: TaskSpec) -> ast.Call | None:
        """Among the calls on the task's line, the one that bears its id."""
        own_id = re.sub(r"__\d+$", "", task.task_id)
        computed = []
        for call in self._calls_by_line.get(task.line or 0, ()):
            given = self._id_given_by(call)
            if isinstance(given, str) and f".{own_id}".endswith(f".{given}"):
                return call
            if isinstance(given, ast.expr):
                computed.append(call)
        return computed[0] if len({(c.lineno, c.col_offset) for c in computed}) == 1 else None

    def _id_given_by(self, call: ast.Call) -> str | ast.expr | None:
        links = list(_chain(call))
        function = self._resolve(links[-1])
        decorators = function.decorator_list if isinstance(function, ast.FunctionDef) else []
        for link in (*links, *decorators):
            if isinstance(link, ast.Call) and (given := _argument(link, "task_id")):
                return _text(given) or given
        return function.name if decorators and isinstance(function, ast.FunctionDef) else None

    def _function_of(self, task: TaskSpec) -> Function | None:
        if (call := self._call_of(task)) is None:
            return None
        links = list(_chain(call))
        wrapped = [link.args[0] for link in links[1:] if isinstance(link, ast.Call) and link.args]
        for candidate in (_argument(call, "python_callable"), links[-1], *wrapped):
            if isinstance(function := self._resolve(candidate), ast.FunctionDef | ast.Lambda):
                return function
        if isinstance(operator := self._resolve(links[-1]), ast.ClassDef):
            methods = (node for node in operator.body if isinstance(node, ast.FunctionDef))
            return next((method for method in methods if method.name == "choose_branch"), None)
        return None

    def _clock_in(self, value: ast.AST, seen: set[ast.AST]) -> ast.expr | None:
        seen.add(value)
        for node in _apart_from_time_zones(value):
            if isinstance(node, ast.Call) and _last_name(node.func) in _CLOCKS:
                return node
            meaning = self._resolve(node) if isinstance(node, ast.Name) else None
            if isinstance(meaning, ast.ClassDef):
                continue  # only some of its body bears on the date
            if meaning and meaning not in seen and (clock := self._clock_in(meaning, seen)):
                return clock
        return None

    def _choices(
        self, value: ast.expr, function: Function | None, follow: bool = True
    ) -> Iterator[Choice]:
        match value:
            case ast.Constant(str(name)):
                yield Choice((name,), value.lineno)
            case ast.IfExp(_, first, second):
                yield from self._choices(first, function, follow)
                yield from self._choices(second, function, follow)
            case ast.BoolOp(_, values):
                yield from (
                    choice for part in values for choice in self._choices(part, function, follow)
                )
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                names = tuple(filter(None, map(_text, items)))
                if len(names) == len(items) and follow:
                    yield Choice(names, value.lineno)
                elif len(items) > 1 or not follow or isinstance(items[0], ast.Starred):
                    yield Choice(None, value.lineno)  # a list in a variable may yet grow
            case ast.Name(name) if follow and function and (bound := _bound_to(name, function)):
                for part in bound:
                    yield from (c for c in self._choices(part, function, False) if c.names is None)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                yield Choice(None, value.lineno)
            case ast.Call(callee) if _last_name(callee) in (
                "list",
                "set",
                "sorted",
                "split",
                "sample",
            ):
                yield Choice(None, value.lineno)
            case ast.BinOp(left, ast.Add(), right):
                parts = (
                    choice
                    for part in (left, right)
                    for choice in self._choices(part, function, False)
                )
                yield from (choice for choice in parts if choice.names is None)
            case _ if self._may_be_a_list(value):
                yield Choice(None, value.lineno)
            case ast.Constant():
                pass
            case _ if isinstance(function, ast.FunctionDef) and function.returns:
                if re.search(r"(?i)list|set|sequence|iterable", ast.unparse(function.returns)):
                    yield Choice(None, value.lineno)

    def _may_be_a_list(self, value: ast.expr) -> bool:
        """A name for several ids, or a look-up in a dict that holds such."""
        meanings = [value]
        match value:
            case ast.Subscript(table) | ast.Call(ast.Attribute(table, "get")):
                found = self._resolve(table)
                meanings = found.values if isinstance(found, ast.Dict) else []
        return any(map(_is_several, map(self._resolve, meanings)))


def _is_several(node: ast.AST | None) -> bool:
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return len(node.elts) != 1  # an empty one is filled later
    return isinstance(node, ast.ListComp | ast.SetComp)


def _apart_from_time_zones(node: ast.AST) -> Iterator[ast.AST]:
    """`now().tzinfo` reads the clock, but does not move."""
    if not (isinstance(node, ast.Attribute) and node.attr in _TIME_ZONES):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _apart_from_time_zones(child)


def _binding(node: ast.AST) -> tuple[str, ast.expr] | None:
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
            return name, value
    return None


def _defined_in(scope: ast.Module | ast.FunctionDef) -> Iterator[tuple[str, _Definition]]:
    lines = range(sys.maxsize)
    if isinstance(scope, ast.FunctionDef):
        lines = range(scope.lineno, (scope.end_lineno or scope.lineno) + 1)
        for parameter in (*scope.args.args, *scope.args.kwonlyargs):
            yield parameter.arg, _Definition(None, scope.lineno, lines)
    for node in _own_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, _Definition(node, node.lineno, lines)
        elif binding := _binding(node):
            yield binding[0], _Definition(binding[1], binding[1].lineno, lines)


def _bound_to(name: str, function: Function) -> list[ast.expr]:
    bindings = filter(None, map(_binding, _own_nodes(function)))
    return [value for bound, value in bindings if bound == name]


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Without the insides of the functions and classes in it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)


def _is_failure(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) and "Skip" not in ast.unparse(node)


def _chain(node: ast.expr) -> Iterator[ast.expr]:
    """`a.b(1)(2)`, then `a.b(1)`, `a.b` and `a`."""
    yield node
    if isinstance(node, ast.Call | ast.Attribute):
        yield from _chain(node.func if isinstance(node, ast.Call) else node.value)


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _text(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _argument(call: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _entry(mapping: ast.AST | None, key: str) -> ast.expr | None:
    if isinstance(mapping, ast.Dict):
        entries = zip(mapping.keys, mapping.values, strict=True)
        return next((value for name, value in entries if _text(name) == key), None)
    return _argument(mapping, key) if isinstance(mapping, ast.Call) else None
