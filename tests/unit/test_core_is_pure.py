"""`core` reads no file, clock or environment.

import-linter forbids it the modules for that. This covers the built-ins, and the modules that it
needs for other things.
"""

import ast

from support.command import CHECKOUT

IMPURE_NAMES = {"open", "print", "input", "exec", "eval", "__import__", "Path"}
IMPURE_ATTRIBUTES = {"now", "utcnow", "today", "open", "modules", "argv", "stdin", "Path"}


def impurities(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id in IMPURE_NAMES:
            yield node.id
        elif isinstance(node, ast.Attribute) and node.attr in IMPURE_ATTRIBUTES:
            yield node.attr


def test_core_uses_no_file_and_no_clock():
    files = list((CHECKOUT / "orchestrator" / "core").rglob("*.py"))
    assert files
    assert [(file.name, name) for file in files for name in impurities(file.read_text())] == []


def test_the_check_notices_a_file_and_a_clock():
    assert set(impurities("open(name).write(str(datetime.now()))")) == {"open", "now"}
