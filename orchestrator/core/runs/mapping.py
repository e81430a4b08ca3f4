"""Computes how many instances a mapped task has."""

import math
from collections.abc import Callable, Iterable, Mapping

from orchestrator.core.spec.dag import Combined, Fixed, Length, ResultOf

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
