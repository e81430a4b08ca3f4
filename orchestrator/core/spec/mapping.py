"""How many instances a mapped task has: the expression that is stored, and its value."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct


class _Length(Struct, frozen=True, tag=True):
    """The base of the expressions for how many instances a mapped task has."""


class Fixed(_Length, frozen=True):
    """A length that is known when the file loads."""

    count: int


class ResultOf(_Length, frozen=True):
    """The length of a task's return value; for a mapped task, how many values it returned."""

    task_id: str


class Combined(_Length, frozen=True):
    """A length that is made of others.

    `product` is for several expanded arguments, `min` and `max` for zip without and with a fill
    value, and `sum` for concat.
    """

    how: Literal["product", "min", "max", "sum"]
    parts: tuple["Length", ...]


Length = Fixed | ResultOf | Combined

_COMBINE: dict[str, Callable[[Iterable[int]], int]] = {
    "product": math.prod,
    "min": min,
    "max": max,
    "sum": sum,
}


def sources_of(length: Length) -> list[str]:
    """Return the tasks whose results the length depends on."""
    match length:
        case Fixed():
            return []
        case ResultOf(task_id):
            return [task_id]
        case Combined(_, parts):
            return list(dict.fromkeys(source for part in parts for source in sources_of(part)))


def measure(length: Length, results: Mapping[str, int]) -> int:
    """Compute a length, given the lengths of the results of its sources."""
    match length:
        case Fixed(count):
            return count
        case ResultOf(task_id):
            return results[task_id]
        case Combined(how, parts):
            return _COMBINE[how](measure(part, results) for part in parts)
