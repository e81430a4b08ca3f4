"""The rows of the real-size table, and the functions that measure them.

A module in this folder marks a function with `@measurement`. The function measures once, on a
cluster of its own, and yields a `Row` for each figure. `python benchmarks/real_size` repeats it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple


class Row(NamedTuple):
    """One figure under load, beside the same figure for the small case."""

    title: str  # with the unit
    small: float
    large: float
    target: str


Measurement = Callable[[], Iterator[Row]]
MEASUREMENTS: dict[str, Measurement] = {}


def measurement(function: Measurement) -> Measurement:
    MEASUREMENTS[function.__name__] = function
    return function
