"""Reads from a DAG file's source what its graph does not show."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from orchestrator.core.lint import date_uses
from orchestrator.core.lint.branch_choices import Choice, Choices, Unnamed
from orchestrator.core.lint.fingerprints import Fingerprints
from orchestrator.core.lint.names import (
    Function,
    Names,
    Reader,
    chain,
    last_name,
    lines_of,
    own_nodes,
    text_of,
)
from orchestrator.core.spec.dag import TaskSpec

_CLOCKS = {"now", "utcnow", "today", "yesterday", "tomorrow", "days_ago"}
_TIME_ZONES = {"tz", "tzinfo", "timezone", "timezone_name"}
_NAMES_CHOICES = ("follow_task_ids_if_true", "follow_task_ids_if_false")
_TAKES_START_DATE = re.compile(r"DAG|dag|task|\w*(Operator|Sensor)")
_FAILING_COMMAND = re.compile(r"\bexit\s+[1-9]|^\s*false\s*$")


class SourceFile:
    """Finds the code behind each task in the source of one DAG file."""

    def __init__(self, file: str, text: bytes, read: Reader) -> None:
        self._names = Names(file, text, read)
        self._module, self._resolve = self._names.own, self._names.resolve

    def choices_of(self, branch: TaskSpec) -> list[Choice]:
        """Return the answers that a branch can be seen to give."""
        reading = Choices(self._names)
        if function := self._function_of(branch):
            return list(reading.returned_by(function))
        call = self._call_of(branch)
        given = filter(None, (_argument(call, name) for name in _NAMES_CHOICES if call))
        return [c for value in given for c in reading.given_by(value)] or [Choice(Unnamed.UNSEEN)]

    def fails_on_purpose(self, task: TaskSpec) -> bool:
        """Whether the task's code fails by design, as a watcher does to turn the run red."""
        if function := self._function_of(task):
            return any(map(_is_failure, own_nodes(function)))
        command = (call := self._call_of(task)) and _argument(call, "bash_command")
        return bool(command and _FAILING_COMMAND.search(text_of(self._resolve(command)) or ""))

    def date_needed_by(self, task: TaskSpec) -> str | None:
        """Return a date of the context, such as `ds`, that the task is seen to need."""
        if (call := self._call_of(task)) is None:
            return None
        # An argument that is a call may be another task, which answers for itself.
        given = (self._resolve(each) for each in (*call.args, *(k.value for k in call.keywords)))
        plain = (each for each in given if isinstance(each, ast.Constant | ast.List | ast.Dict))
        parts = (node for each in plain for node in ast.walk(each))
        names = [name for node in parts for name in date_uses.in_template(text_of(node) or "")]
        if function := self._function_of(task):
            names += date_uses.in_function(function, call)
        return next(iter(names), None)

    def line_of(self, task: TaskSpec) -> int | None:
        """Return the task's line or, if a helper makes it, that of the call which names it."""
        naming = {
            call.lineno
            for helper in self._functions
            if task.line in lines_of(helper)
            for call in self._calls
            if last_name(call.func) == helper.name
            for given in (*call.args, *(keyword.value for keyword in call.keywords))
            if _bears(task, text_of(given))
        }
        return naming.pop() if len(naming) == 1 else task.line

    def fingerprints(self, tasks: Sequence[TaskSpec]) -> list[int | None]:
        """Return each task's fingerprint; None if its call cannot be told from its neighbours."""
        calls = [self._call_of(task) for task in tasks]
        reading = Fingerprints(self._resolve, set(filter(None, calls)))
        return [reading.of(call) if call else None for call in calls]

    def moving_start_dates(self) -> Iterator[tuple[ast.Call, ast.expr]]:
        """Yield each call that is given a start_date read from the clock, with that reading."""
        if b"start_date" not in self._module.text:
            return
        for call in self._calls:
            if _TAKES_START_DATE.fullmatch(last_name(call.func)):
                defaults = self._resolve(_argument(call, "default_args"))
                date = _argument(call, "start_date") or _entry(defaults, "start_date")
                if date and (clock := self._clock_in(date, set())):
                    yield call, clock

    def holds(self, node: ast.AST) -> bool:
        """Whether the node is in this file, and not in one that it imports."""
        return node in self._module.nodes

    @cached_property
    def _calls(self) -> list[ast.Call]:
        return [node for node in self._module.nodes if isinstance(node, ast.Call)]

    @cached_property
    def _functions(self) -> list[ast.FunctionDef]:
        return [node for node in self._module.nodes if isinstance(node, ast.FunctionDef)]

    @cached_property
    def _calls_by_line(self) -> dict[int, list[ast.Call]]:
        found: dict[int, list[ast.Call]] = {}
        for call in self._calls:
            for line in lines_of(call):
                found.setdefault(line, []).append(call)
        return found

    def _call_of(self, task: TaskSpec) -> ast.Call | None:
        """Return the call on the task's line that has its id."""
        computed = []
        for call in self._calls_by_line.get(task.line or 0, ()):
            given = self._id_given_by(call)
            if isinstance(given, str) and _bears(task, given):
                return call
            if isinstance(given, ast.expr):
                computed.append(call)
        return computed[0] if len({(c.lineno, c.col_offset) for c in computed}) == 1 else None

    def _id_given_by(self, call: ast.Call) -> str | ast.expr | None:
        function = self._called(call)
        decorators = function.decorator_list if isinstance(function, ast.FunctionDef) else []
        for link in (*chain(call), *decorators):
            if isinstance(link, ast.Call) and (given := _argument(link, "task_id")):
                return text_of(given) or given
        return function.name if decorators and isinstance(function, ast.FunctionDef) else None

    def _called(self, call: ast.Call) -> ast.AST | None:
        """Return what `tasks.load` stands for, in a call like `tasks.load.override(…)(…)`."""
        named = (link for link in chain(call) if not isinstance(link, ast.Call))
        return next(filter(None, map(self._resolve, named)), None)

    def _function_of(self, task: TaskSpec) -> Function | None:
        """Return the function that the task runs, if that can be seen."""
        if (call := self._call_of(task)) is None:
            return None
        given, called = self._resolve(_argument(call, "python_callable")), self._called(call)
        if isinstance(given, ast.Call) and last_name(given.func) == "partial" and given.args:
            given = self._resolve(given.args[0])
        if isinstance(called, ast.ClassDef):
            methods = (node for node in called.body if isinstance(node, ast.FunctionDef))
            called = next((method for method in methods if method.name == "choose_branch"), None)
        elif isinstance(called, ast.FunctionDef) and not called.decorator_list:
            called = None  # a helper that makes the task, not what the task runs
        inner = (link for link in chain(call.func) if isinstance(link, ast.Call) and link.args)
        candidates = (given, called, *(self._resolve(link.args[0]) for link in inner))
        return next((found for found in candidates if isinstance(found, Function)), None)

    def _clock_in(self, value: ast.AST, seen: set[ast.AST]) -> ast.expr | None:
        """Return the call that reads the clock in a value, or in what its names stand for."""
        seen.add(value)
        for node in _apart_from_time_zones(value):
            if isinstance(node, ast.Call) and last_name(node.func) in _CLOCKS:
                return node
            meaning = self._resolve(node) if isinstance(node, ast.Name | ast.Attribute) else None
            if isinstance(meaning, ast.ClassDef):
                continue  # only some of its body bears on the date
            if meaning and meaning not in seen and (clock := self._clock_in(meaning, seen)):
                return clock
        return None


def _bears(task: TaskSpec, given: str | None) -> bool:
    """Whether `given` in the source is the task's id.

    A group puts its name before an id, and a repeated call a number after it.
    """
    return bool(given) and f".{re.sub(r'__[0-9]+$', '', task.task_id)}".endswith(f".{given}")


def _apart_from_time_zones(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node and all in it but time zones: `now().tzinfo` reads the clock, but is fixed."""
    if not (isinstance(node, ast.Attribute) and node.attr in _TIME_ZONES):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _apart_from_time_zones(child)


def _is_failure(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) and "Skip" not in ast.unparse(node)


def _argument(call: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _entry(mapping: ast.AST | None, key: str) -> ast.expr | None:
    if isinstance(mapping, ast.Dict):
        entries = zip(mapping.keys, mapping.values, strict=True)
        return next((value for name, value in entries if text_of(name) == key), None)
    return _argument(mapping, key) if isinstance(mapping, ast.Call) else None
