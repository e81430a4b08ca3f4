"""What a list can be asked for: a page, an order, ranges and patterns.

Each part works on values in memory. `store/db/listing.py` has the database do the same.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

_LIKE_PARTS = re.compile(r"\\(.)|(.)", re.DOTALL)
_WILDCARDS = {"%": "*", "_": "?"}


class Listed(NamedTuple, Generic[T]):
    """One page of a list, and the length of the whole list."""

    items: Sequence[T]
    total: int


class Page(NamedTuple):
    """A part of a list. With no limit, it goes to the end."""

    limit: int | None = None
    offset: int = 0

    def of(self, items: Sequence[T]) -> Listed[T]:
        return Listed(items[self.offset :][: self.limit], len(items))


class Sort(NamedTuple):
    """One criterion of an order. None sorts as the greatest value, as in Postgres."""

    key: str
    descending: bool = False


Order = tuple[Sort, ...]


def ordered(items: Iterable[T], order: Order, value: Callable[[T, str], Any] = getattr) -> list[T]:
    """Sort items, of which `value` gives that for a key. Equal ones keep their order."""
    found = list(items)
    for key, descending in reversed(order):
        values = [value(item, key) for item in found]
        ranks = [(each is None, each) for each in values]
        places = sorted(range(len(found)), key=ranks.__getitem__, reverse=descending)
        found = [found[place] for place in places]
    return found


class Range(NamedTuple):
    """Bounds on a time or a number. A missing value is within a range only if that has none."""

    gte: Any = None
    gt: Any = None
    lte: Any = None
    lt: Any = None

    def __bool__(self) -> bool:
        return any(bound is not None for bound in self)

    def holds(self, value: Any) -> bool:
        if value is None:
            return not self
        return bool(
            (self.gte is None or value >= self.gte)
            and (self.gt is None or value > self.gt)
            and (self.lte is None or value <= self.lte)
            and (self.lt is None or value < self.lt)
        )


class Pattern(NamedTuple):
    """A search in a text, which must hold one of the `parts` and start with one of the `prefixes`.

    A part is as in SQL's ILIKE: `%` and `_` are wildcards, and case is ignored. A prefix is exact.
    """

    parts: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.parts or self.prefixes)

    def matches(self, text: str | None) -> bool:
        if text is None:
            return not self
        globs = (_as_glob(f"%{part.lower()}%") for part in self.parts)
        return (not self.prefixes or text.startswith(self.prefixes)) and (
            not self.parts or any(fnmatch.fnmatchcase(text.lower(), glob) for glob in globs)
        )


def _as_glob(like: str) -> str:
    """Globs, unlike regular expressions, cannot be made to take exponential time."""

    def spell(part: re.Match[str]) -> str:
        literal = part[1] or part[2]
        return _WILDCARDS.get(part[2]) or (f"[{literal}]" if literal in "*?[" else literal)

    return _LIKE_PARTS.sub(spell, like)


def has_words(words: str, *texts: str | None) -> bool:
    """Whether each word that a person has typed is in one of the texts, in any case."""
    whole = " ".join(filter(None, texts)).lower()
    return all(word in whole for word in words.lower().split())


class Cursor(NamedTuple):
    """A page that begins beside an item, so that changes before it shift nothing."""

    limit: int
    position: Sequence[Any] | None = None  # that item's values in the order. None for the start
    backward: bool = False


class Window(NamedTuple, Generic[T]):
    """One page of a list and, if a cursor asked for it, the cursors of its neighbours."""

    items: Sequence[T]
    total: int
    following: Cursor | None = None
    preceding: Cursor | None = None
