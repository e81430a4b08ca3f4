"""Digests the code behind a task, so that a submission can say which tasks it changes."""

import ast
import zlib
from collections.abc import Callable, Collection
from functools import cache

Resolve = Callable[[ast.AST], ast.AST | None]


class Fingerprints:
    """Digests the call that makes a task, and whatever the names in it stand for.

    Layout and comments do not count.
    """

    def __init__(self, resolve: Resolve, task_calls: Collection[ast.AST]) -> None:
        self._resolve, self._task_calls = resolve, task_calls
        self._read = cache(self._read_once)
        self.of = cache(self._of)

    def _of(self, call: ast.AST) -> int:
        seen, waiting, digest = {call}, [call], 0
        while waiting:
            own, named = self._read(waiting.pop())
            digest = zlib.crc32(own.to_bytes(4), digest)
            waiting += (node for node in named if node not in seen)
            seen.update(named)
        return digest

    def _read_once(self, root: ast.AST) -> tuple[int, list[ast.AST]]:
        words: list[object] = []
        named: dict[ast.AST, None] = {}
        waiting = [root]
        while waiting:
            node = waiting.pop()
            plain = (value for _, value in ast.iter_fields(node) if _is_plain(value))
            words += (type(node).__name__, *plain)
            if isinstance(node, ast.Name | ast.Attribute):
                meaning = self._resolve(node)
                if meaning and self._is_part(meaning):
                    named[meaning] = None
            waiting += filter(self._is_part, ast.iter_child_nodes(node))
        return zlib.crc32(ascii(words).encode()), list(named)

    def _is_part(self, node: ast.AST) -> bool:
        """Whether a node counts. The task's DAG and the tasks that feed it are reported apart."""
        is_dag = isinstance(node, ast.keyword) and node.arg == "dag"
        return not is_dag and node not in self._task_calls


def _is_plain(value: object) -> bool:
    return not isinstance(value, ast.AST | list | None)
