"""Paging through a log of any size, searching it, and finding its failure.

No call looks at more than a fixed number of bytes. One that has to stop says where to go on.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from orchestrator.core.limits import MB
from orchestrator.core.reporting.log_blocks import (
    BLOCK_BYTES,
    BYTES_AFTER,
    Block,
    Level,
    Line,
    Needle,
    Span,
)
from orchestrator.core.wording import TASK_FAILED

PAGE_LINES = 300
_PAGE_BYTES = 100_000
_BLOCKS_PER_CALL = 32 * MB // BLOCK_BYTES
_MOST_READ_AHEAD = 4 * MB
_EXCEPTION = re.compile(
    rb"^Traceback \(most recent call last\):\n(?:[ \t].*\n)*+"
    rb"|^  \+ Exception Group Traceback .*\n(?:  \|  .*\n)*+",
    re.MULTILINE,
)
_LEADS = ("--- ", "ERROR - ")  # of a note of ours, and of a record
_NEXT_RECORD = re.compile(rb"\n\[\d{4}-")


class Excerpt(NamedTuple):
    """The wanted lines of a part of a log, and the offsets to go on from in each direction."""

    lines: list[Line]
    start: int
    end: int  # the start of the log's last line, if that may yet grow
    has_later: bool


class Tally(NamedTuple):
    """How many matches each of some consecutive blocks has."""

    counts: list[int]
    next_block: int  # the first that is not counted, or whose count may yet change
    has_later: bool


class LogText:
    """A log of `size` bytes, of which `read` gives those between two offsets.

    It shows the lines of the level `least` and above, and marks where they have the text `search`.
    """

    def __init__(
        self,
        read: Callable[[int, int], bytes],
        size: int,
        *,
        reason: str = "",
        least: Level = Level.DEBUG,
        search: str = "",
    ) -> None:
        self.size, self._read, self._reason, self._least = size, read, reason, least
        self._needle = Needle(search) if search else None
        self._blocks = -(-size // BLOCK_BYTES)
        self._held, self._held_from, self._read_ahead = b"", 0, 0

    def _bytes(self, start: int, end: int) -> bytes:
        """Each read takes more than the one before, in the direction in which they move."""
        end = min(end, self.size)
        if start < self._held_from or end > self._held_from + len(self._held):
            ahead, is_backwards = self._read_ahead, start < self._held_from
            self._held_from = max(0, start - ahead) if is_backwards else start
            self._held = self._read(
                self._held_from, min(self.size, end + ahead * (not is_backwards))
            )
            self._read_ahead = min(2 * ahead + BLOCK_BYTES, _MOST_READ_AHEAD)
        return self._held[start - self._held_from : end - self._held_from]

    def _block(self, number: int) -> Block:
        return Block(number, self._bytes(*Block.reach(number)), self._reason)

    def _blocks_from(self, number: int, step: int) -> Iterator[Block]:
        numbers = range(number, self._blocks if step > 0 else -1, step)
        return map(self._block, numbers[:_BLOCKS_PER_CALL])

    def _matches(self, block: Block) -> list[tuple[int, int]]:
        return block.matches(self._needle, self._least) if self._needle else []

    def _page(self, offset: int, step: int) -> tuple[list[Line], int]:
        """Take lines from an offset on, or back from it. Also returns how far that has got."""
        lines: list[Line] = []
        room, reached = _PAGE_BYTES, offset
        for block in self._blocks_from((offset - (step < 0)) // BLOCK_BYTES, step):
            spans = [s for s in block.spans_from(self._least) if (s.start >= offset) == (step > 0)]
            matches = self._matches(block) if spans else []
            for span in spans[::step]:
                lines.append(block.line(span, matches))
                room -= span.end - span.start
                if room <= 0 or len(lines) == PAGE_LINES:
                    return lines[::step], span.end if step > 0 else span.start
            reached = block.end if step > 0 else min(block.start, offset)
        return lines[::step], reached

    def _line_at(self, offset: int) -> Span:
        """The line that has this byte."""
        block = self._block(offset // BLOCK_BYTES)
        if offset < block.start:
            block = self._block(offset // BLOCK_BYTES - 1)
        return next((span for span in block.spans if offset < span.end), Span(offset, offset))

    def after(self, offset: int) -> Excerpt:
        """A page of the lines that begin at this offset or later."""
        if offset >= self.size:
            return Excerpt([], self.size, self.size, has_later=False)
        lines, end = self._page(offset, 1)
        if end == self.size and self._bytes(end - 1, end) != b"\n":
            return Excerpt(lines, offset, self._line_at(end - 1).start, has_later=False)
        return Excerpt(lines, offset, end, has_later=end < self.size)

    def before(self, offset: int) -> Excerpt:
        """A page of the lines that begin before this offset."""
        offset = min(offset, self.size)
        lines, start = self._page(offset, -1)
        return Excerpt(lines, start, offset, has_later=offset < self.size)

    def around(self, offset: int) -> Excerpt:
        """A page to each side of the line that has this byte, or else of the last line."""
        middle = self._line_at(min(offset, self.size - 1)).start if self.size else 0
        later, earlier = self.after(middle), self.before(middle)
        return later._replace(lines=earlier.lines + later.lines, start=earlier.start)

    def count(self, first_block: int) -> Tally:
        counts = [len(self._matches(block)) for block in self._blocks_from(first_block, 1)]
        if (following := first_block + len(counts)) < self._blocks:
            return Tally(counts, following, has_later=True)
        return Tally(counts, max(0, self.size - BYTES_AFTER) // BLOCK_BYTES, has_later=False)

    def match(self, block: int, position: int) -> int | None:
        """The offset of a match, by its position among those that were counted in a block."""
        matches = self._matches(self._block(block)) if block < self._blocks else []
        return matches[position][0] if position < len(matches) else None

    def failure(self) -> int:
        """The offset of what ended a failed try, else of its last error, else of its end.

        Errors that the task got over, and those of its callbacks, are not what it failed of.
        """
        signs = [f"ERROR - {TASK_FAILED}\n".encode()]
        if self._reason:  # of a process that died, or could not load its task
            signs += [f"{lead}{self._reason[:80]}".encode(errors="replace") for lead in _LEADS]
        last_error = None
        for block in self._blocks_from(self._blocks - 1, -1):
            for sign in signs:
                if (found := block.last_place_of(sign)) is not None:
                    return self._exception_of(found)
            if last_error is None:
                last_error = block.last_error()
        return self.size if last_error is None else self._exception_of(last_error)

    def _exception_of(self, record: int) -> int:
        """The line that names the last exception of a record, or its start if it has none."""
        data = _NEXT_RECORD.split(self._bytes(record, record + BLOCK_BYTES), maxsplit=1)[0]
        return record + max((found.end() for found in _EXCEPTION.finditer(data)), default=0)
