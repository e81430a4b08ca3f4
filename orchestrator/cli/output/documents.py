"""A short report of sections and items, written as text for a terminal or as Markdown.

Our own words are plain strings. What users wrote is a `Name` or a `Block`, and stays text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import click

from orchestrator.core.wording import shortened

_LONGEST_NAME = 300
_DIFF_COLOURS = {"+": "green", "-": "red"}
_BACKTICKS = re.compile("`+")
_NO_ROOM = "*{:,} more items do not fit here. Without `--markdown`, all are printed.*"


class Name(NamedTuple):
    """A few words of a user's, such as an id or a path."""

    text: str


class Block(NamedTuple):
    """Lines of a user's, such as an error or a diff."""

    lines: Sequence[str]
    is_diff: bool = False


Words = Sequence[str | Name]


class Item(NamedTuple):
    """One point. Details are the first to go if there is too little room."""

    words: Words
    blocks: Sequence[Block] = ()
    is_detail: bool = False


class Section(NamedTuple):
    """Items under a heading."""

    heading: Words
    items: Sequence[Item]


class Document(NamedTuple):
    """A title, a few sentences and the sections, the most important first."""

    title: Words
    summary: Sequence[Words]
    sections: Sequence[Section]


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal, or hide or reorder other text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


def as_text(document: Document) -> str:
    lines = [click.style(_text(document.title), bold=True), *map(_text, document.summary)]
    for heading, items in document.sections:
        lines += ["", click.style(_text(heading), bold=True)]
        for words, blocks, _ in items:
            lines.append(f"  {_text(words)}")
            lines += (f"      {line}" for block in blocks for line in _coloured(block))
    return "\n".join(lines)


def _text(words: Words) -> str:
    return "".join(printable(each.text) if isinstance(each, Name) else each for each in words)


def _coloured(block: Block) -> Iterator[str]:
    for line in map(printable, block.lines):
        colour = _DIFF_COLOURS.get(line[:1]) if block.is_diff else None
        yield click.style(line, fg=colour) if colour else line


def as_markdown(document: Document, most_bytes: int) -> str:
    """Write it within a size. No section gets its details before all have their other items."""
    head = [f"### {_markdown(document.title)}\n", *(f"{_markdown(s)}\n" for s in document.summary)]
    room = most_bytes - _size(head) - 2 * len(_NO_ROOM)
    headings = [f"\n#### {_markdown(section.heading)}\n" for section in document.sections]
    written: dict[int, dict[int, str]] = {}
    left_out, cut = 0, set()
    for is_detail in (False, True):
        for number, section in enumerate(document.sections):
            for place, item in enumerate(section.items):
                if item.is_detail != is_detail:
                    continue
                text = _markdown_item(item)
                size = _size([text] if number in written else [headings[number], text])
                # Details make sense only with those before them.
                if size <= room and not (is_detail and number in cut):
                    room -= size
                    written.setdefault(number, {})[place] = text
                else:
                    left_out += 1
                    cut.add(number)
    body = (
        part
        for number, items in sorted(written.items())
        for part in (headings[number], *(items[place] for place in sorted(items)))
    )
    note = ["", _NO_ROOM.format(left_out)] if left_out else []
    return "\n".join([*head, *body, *note]).replace("\n\n\n#", "\n\n#")


def _size(parts: Iterable[str]) -> int:
    return sum(len(part.encode()) + 1 for part in parts)


def _markdown_item(item: Item) -> str:
    lines = [f"- {_markdown(item.words)}"]
    for block in item.blocks:
        inside = list(map(printable, block.lines))
        fence = _fence("\n".join(inside), 3)
        opening = fence + ("diff" if block.is_diff else "text")
        lines += (f"  {line}" for line in (opening, *inside, fence))
    return "\n".join(lines)


def _markdown(words: Words) -> str:
    return "".join(_code(each.text) if isinstance(each, Name) else each for each in words)


def _code(text: str) -> str:
    """In a code span, nothing is a link, a tag or a mention."""
    text = shortened(printable(text), _LONGEST_NAME) or " "
    fence, space = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{space}{text}{space}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in _BACKTICKS.findall(text))])
