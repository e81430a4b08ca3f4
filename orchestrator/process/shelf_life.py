"""How long what is being read stays true, if nothing is written meanwhile.

Whoever wants to reuse a result measures this around the code that makes it. Code whose result
depends on the clock, or on anything else outside the database, says so here.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

UNLIMITED = math.inf


class ShelfLife:
    """A result is good until `ends_at`, by the monotonic clock, and while its conditions hold."""

    def __init__(self, seconds: float) -> None:
        self._began_at = time.monotonic()
        self.ends_at = self._began_at + seconds
        self.conditions: list[Callable[[], bool]] = []

    def limit(self, seconds: float) -> None:
        self.ends_at = min(self.ends_at, self._began_at + seconds)

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self.ends_at


_measured: ContextVar[ShelfLife | None] = ContextVar("shelf_life", default=None)


@contextmanager
def measure(at_most_seconds: float) -> Iterator[ShelfLife]:
    """Collect what the code in the block says, also in threads that inherit its context."""
    reset = _measured.set(life := ShelfLife(at_most_seconds))
    try:
        yield life
    finally:
        _measured.reset(reset)


def limit(seconds: float) -> None:
    """Say that the result will be another after so many seconds."""
    if life := _measured.get():
        life.limit(seconds)


def is_after(moment: datetime, sliding: datetime) -> bool:
    """Compare a moment with one that moves with the clock, and note when that will overtake it."""
    if moment > sliding:
        limit((moment - sliding).total_seconds())
    return moment > sliding


def rest_on(condition: Callable[[], bool]) -> None:
    """Say that the result is good only while this holds. It is asked often, and may block."""
    if life := _measured.get():
        life.conditions.append(condition)
