"""One block of a log: its lines, their levels, and where a text occurs in it.

A log is cut into blocks at fixed offsets, and each is worked out from the bytes around it alone.
So any part can be read without what precedes it, and is the same from whichever side it is reached.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from orchestrator.core.wording import COLOUR_CODE

BLOCK_BYTES = 256 * 1024
BYTES_BEFORE = 64 * 1024  # in which the record that a block begins with may have begun
BYTES_AFTER = 8 * 1024  # in which its last line, and a match in that, end
_WRAP_BYTES = 2048  # a line that is twice as long is sure to be cut into several


class Level(IntEnum):
    """How grave a line is. What a task prints without a level is INFO, as in Airflow."""

    DEBUG = 10
    INFO = 20
    WARNING = 30
    ERROR = 40


_LEVELS = {b"DEBUG": Level.DEBUG, b"WARN": Level.WARNING, b"WARNING": Level.WARNING}
_COLOUR = COLOUR_CODE.encode()
_COLOURS = re.compile(_COLOUR)
_INDENTED = rb"\n[ \t].*"
_TRACEBACK = (
    rb"Traceback \(most recent call last\):.*(?:%b)*+(?:\n(?!\[\d{4}-|--- ).*)?" % _INDENTED
)
_CHAINED = rb"\n\n(?:During handling of the above|The above exception was).*\n(?=\n)"
# A level leads its line or follows the time, in our records and in those of most programs.
_HEADING = rb"%b?+[\d \[\]:.,/TZ+|-]{0,40}+%b?+(DEBUG|WARNING|WARN|ERROR|CRITICAL|FATAL)\b.*" % (
    _COLOUR,
    _COLOUR,
)
_RECORD = re.compile(
    rb"\n(?:%b|%b)(?:%b|\n%b|%b)*+" % (_HEADING, _TRACEBACK, _INDENTED, _TRACEBACK, _CHAINED)
)


class Span(NamedTuple):
    """A range of a log's bytes."""

    start: int
    end: int


class Piece(NamedTuple):
    """A part of a line's text. `match` is the offset of the match that it belongs to."""

    text: str
    match: int | None = None


class Line(NamedTuple):
    """A line as it is shown: without colour codes, and cut if it is very long."""

    start: int
    end: int
    level: Level
    pieces: list[Piece]


class Needle:
    """A text to search for, in upper or lower case, and across colour codes."""

    def __init__(self, text: str) -> None:
        letters = [_either_case(letter) for letter in text]
        self._plain = re.compile(b"".join(letters))
        colour = _COLOUR.lower()
        self._coloured = re.compile(b"%b|(%b)" % (colour, (colour + b"*").join(letters)))

    def find(self, data: bytes, start: int) -> Iterator[tuple[int, int]]:
        lowered = data.lower()
        if b"\x1b" not in data:
            return (found.span() for found in self._plain.finditer(lowered, start))
        return (found.span() for found in self._coloured.finditer(lowered, start) if found[1])


def _either_case(letter: str) -> bytes:
    """A pattern for data in which only ASCII letters have been lowered."""
    forms = {letter, letter.lower(), letter.upper()}
    coded = {re.escape(form.encode(errors="replace").lower()) for form in forms if len(form) == 1}
    return coded.pop() if len(coded) == 1 else b"(?:%b)" % b"|".join(sorted(coded))


class Block:
    """The lines that begin in the block of this number.

    `data` has all of `reach(number)` that the log has. `reason` is why its try failed, if it did.
    """

    def __init__(self, number: int, data: bytes, reason: str) -> None:
        self._base = self.reach(number).start - (number == 0)
        self._data = data if number else b"\n" + data
        self._reason = reason
        self.start = self._line_from(number * BLOCK_BYTES)
        self.end = self._line_from((number + 1) * BLOCK_BYTES)

    @staticmethod
    def reach(number: int) -> Span:
        start = number * BLOCK_BYTES
        return Span(max(0, start - BYTES_BEFORE), start + BLOCK_BYTES + BYTES_AFTER)

    def _line_from(self, offset: int) -> int:
        """The start of the first line at or after a block's edge, or else the end of the log."""
        if offset >= (size := self._base + len(self._data)):
            return size
        start = self._base + self._data.rfind(b"\n", 0, offset - self._base) + 1
        start = max(start, offset - 2 * _WRAP_BYTES)
        while start < offset:
            start = self._line_end(start)
        return start

    def _line_end(self, start: int) -> int:
        """A line ends with its newline, or at the first round offset that leaves it long enough."""
        data, base = self._data, self._base
        wrap = -(-start // _WRAP_BYTES) * _WRAP_BYTES + _WRAP_BYTES - base
        if (newline := data.find(b"\n", start - base, wrap + 1)) >= 0:
            return base + newline + 1
        if wrap >= len(data):
            return base + len(data)
        whole_letters = (at for at in range(wrap, wrap - 4, -1) if data[at] & 0xC0 != 0x80)
        return base + next(whole_letters, wrap)

    @cached_property
    def spans(self) -> list[Span]:
        """Where each of its lines is."""
        spans, start = [], self.start
        while start < self.end:
            spans.append(Span(start, start := self._line_end(start)))
        return spans

    @cached_property
    def _records(self) -> list[tuple[int, int, Level]]:
        """The start, end and level of each record that is not INFO, with the lines that go on."""
        records, at = [], 0
        while found := _RECORD.search(self._data, at):
            level = _LEVELS.get(found[1], Level.ERROR)
            at = self._past_reason(found.end()) if level is Level.ERROR else found.end()
            records.append((self._base + found.start() + 1, self._base + at + 1, level))
        return records

    def _past_reason(self, at: int) -> int:
        """Only the try's reason tells the further lines of an error's message from what follows."""
        while self._reason and (end := self._data.find(b"\n", at + 1)) >= 0:
            if " ".join(self._data[at:end].decode(errors="replace").split()) not in self._reason:
                break
            at = end
        return at

    def level_at(self, offset: int) -> Level:
        position = bisect_right(self._records, offset, key=lambda record: record[0])
        _, end, level = self._records[position - 1] if position else (0, 0, Level.INFO)
        return level if offset < end else Level.INFO

    def spans_from(self, least: Level) -> list[Span]:
        """Where its lines of at least this level are."""
        if least is Level.DEBUG:
            return self.spans
        if least > Level.INFO and all(level < least for _, _, level in self._records):
            return []
        return [span for span in self.spans if self.level_at(span.start) >= least]

    def last_error(self) -> int | None:
        errors = (start for start, _, level in self._records if level is Level.ERROR)
        return max((start for start in errors if self.start <= start < self.end), default=None)

    def last_place_of(self, text: bytes) -> int | None:
        found = self._data.rfind(text)
        return self._base + found if found >= 0 else None

    def matches(self, needle: Needle, least: Level) -> list[tuple[int, int]]:
        """The start and end of each match that begins in its lines of at least this level."""
        base = self._base
        found = needle.find(self._data, self.start - base)
        own = [(base + start, base + end) for start, end in found if base + start < self.end]
        return own if least is Level.DEBUG else [m for m in own if self.level_at(m[0]) >= least]

    def line(self, span: Span, matches: list[tuple[int, int]]) -> Line:
        pieces, at = [], span.start
        first = bisect_right(matches, span.start, key=lambda match: match[1])
        for start, end in matches[first : bisect_left(matches, (span.end, 0))]:
            pieces.append(Piece(self._text(at, start)))
            pieces.append(Piece(self._text(max(at, start), at := min(end, span.end)), start))
        pieces.append(Piece(self._text(at, span.end)))
        return Line(*span, self.level_at(span.start), [piece for piece in pieces if piece.text])

    def _text(self, start: int, end: int) -> str:
        data = self._data[start - self._base : max(start, end) - self._base]
        return _COLOURS.sub(b"", data).decode(errors="replace")
