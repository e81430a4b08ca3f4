"""Finds where a task's code cannot do without its run's logical date."""

import ast
import re
from collections.abc import Iterator

from orchestrator.core.lint.names import Function, own_nodes, text_of

_DATES = re.compile(
    r"ds(?:_nodash)?|ts(?:_nodash(?:_with_tz)?)?|logical_date|data_interval_(?:start|end)"
)
_EXPRESSION = re.compile(r"\{\{(.{1,500}?)\}\}", re.DOTALL)
# Neither an attribute, a filter, nor a word in quotes.
_NAMED = re.compile(rf"(?<![\w.|'\"])({_DATES.pattern})\b")
_GUARDED = re.compile(r"\b(?:default|defined|undefined|if|or)\b|\|\s*d\b")


def in_template(text: str) -> Iterator[str]:
    """Yield the dates that a template names, unless it seems to have a way round them."""
    if "{{" in text and "{%" not in text:
        for expression in _EXPRESSION.findall(text):
            if not _GUARDED.search(expression):
                yield from _NAMED.findall(re.sub(r"\|\s+", "|", expression))


def in_function(function: Function, call: ast.Call) -> Iterator[str]:
    """Yield the dates that only the context can give a function, and that it does not test for."""
    nodes, given = list(own_nodes(function)), list(ast.walk(call))
    parameters = function.args
    needed = parameters.args[len(call.args) : len(parameters.args) - len(parameters.defaults)]
    passed = {node.arg if isinstance(node, ast.keyword) else text_of(node) for node in given}
    if not passed & {"op_args", "op_kwargs"}:
        yield from (p.arg for p in needed if _DATES.fullmatch(p.arg) and p.arg not in passed)
    context = parameters.kwarg and parameters.kwarg.arg
    if any(isinstance(node, ast.If | ast.IfExp | ast.Try) for node in nodes):
        return
    for node in nodes:
        match node:
            case ast.Subscript(value=ast.Name(id=holder), slice=ast.Constant(value=str(key))):
                if holder == context and _DATES.fullmatch(key) and key not in passed:
                    yield key
