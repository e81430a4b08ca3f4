"""Shortening names to labels that can still be told apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

_LONGEST = 36
_HEAD, _TAIL = 10, 7  # of a name whose middle is kept
_LAST_WORD = re.compile(r"[^\W_]{0,8}$")


def shorten(text: str) -> str:
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"


def labels_of(names: Iterable[str]) -> dict[str, str]:
    """A label for each name. Names with the same ends keep where they differ, or stay whole."""
    alike = defaultdict(list)
    for name in set(names):
        alike[shorten(name)].append(name)
    labels: dict[str, str] = {}
    for short, group in alike.items():
        first, last = min(group), max(group)
        shared = next((n for n, letter in enumerate(first) if letter != last[n]), len(first))
        start = len(_LAST_WORD.sub("", first[:shared]))
        labels |= {name: _around(name, start) if len(group) > 1 else short for name in group}
    uses = Counter(labels.values())
    return {name: label if uses[label] == 1 else name for name, label in labels.items()}


def _around(name: str, start: int) -> str:
    end = start + _LONGEST - _HEAD - _TAIL - 2
    head = name[:start] if start <= _HEAD + 1 else f"{name[:_HEAD]}…"
    tail = name[end:] if len(name) - end <= _TAIL + 1 else f"…{name[-_TAIL:]}"
    return f"{head}{name[start:end]}{tail}"
