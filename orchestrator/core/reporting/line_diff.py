"""The lines in which two texts differ, with a few around them."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

_CONTEXT = 3
# difflib's time grows with the square of the length. A longer stretch counts as replaced whole.
_LONGEST_MATCHED = 5_000


class DiffLine(NamedTuple):
    """One line of a diff, with its numbers in the old and in the new file."""

    kind: Literal["same", "removed", "added", "gap"]
    old: int | None = None
    new: int | None = None
    text: str = ""


def lines_of(text: str) -> list[str]:
    """Split a text as Python numbers its lines. `splitlines` also splits at a form feed."""
    lines = re.split(r"\r\n|\r|\n", text)
    return lines if lines[-1] else lines[:-1]


def diff(old: Sequence[str], new: Sequence[str]) -> Iterator[DiffLine]:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    if head == len(old) == len(new):
        return
    old_end, new_end = len(old) - tail, len(new) - tail
    steps: list[tuple[str, int, int, int, int]] = [
        ("replace", 0, old_end - head, 0, new_end - head)
    ]
    if max(old_end, new_end) - head <= _LONGEST_MATCHED:
        steps = [*difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()]

    def same(olds: range, news: range) -> Iterator[DiffLine]:
        return (DiffLine("same", i + 1, j + 1, new[j]) for i, j in zip(olds, news, strict=True))

    yield from same(range(head)[-_CONTEXT:], range(head)[-_CONTEXT:])
    for tag, old_from, old_to, new_from, new_to in steps:
        olds, news = range(head + old_from, head + old_to), range(head + new_from, head + new_to)
        if tag != "equal":
            yield from (DiffLine("removed", i + 1, None, old[i]) for i in olds)
            yield from (DiffLine("added", None, j + 1, new[j]) for j in news)
        elif len(olds) <= 2 * _CONTEXT:
            yield from same(olds, news)
        else:
            yield from same(olds[:_CONTEXT], news[:_CONTEXT])
            yield DiffLine("gap")
            yield from same(olds[-_CONTEXT:], news[-_CONTEXT:])
    yield from same(range(old_end, len(old))[:_CONTEXT], range(new_end, len(new))[:_CONTEXT])


def _common_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
