"""Comparing what two versions of a DAG's templates give, less what differs at every rendering."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.core.previews.report import FieldChange
from orchestrator.core.reporting.line_diff import diff, lines_of
from orchestrator.core.wording import shortened

VARIES = "<varies>"
MOST_LINES = 200
_LONGEST_LINE = 400
_AHEAD_OF_A_CHANGE = 100  # characters, in a line that is cut
_MOST_WORDS_MATCHED = 5_000
# A time or a UUID is one word, or those of its parts that happen to be equal would stay.
_WORD = re.compile(r"[^\W_]+(?:[:.-][^\W_]+)*|.", re.DOTALL)
_RUN_OF_VARIES = re.compile(rf"{VARIES}(?:_*{VARIES})+")
_SIGNS = {"same": " ", "removed": "-", "added": "+"}


class Place(NamedTuple):
    """A template field of a task instance."""

    task_id: str
    map_index: int
    field: str


class Field(NamedTuple):
    """What a field was rendered to, or if that failed, why."""

    text: str
    template: str | None = None  # if it differs from the text
    error: str | None = None
    needs_real_values: bool = False  # so its text is the template, through no fault of that


Fields = Mapping[Place, Field]
_EMPTY = Field("")


def differing(before: Fields, after: Fields) -> list[Place]:
    """The fields that two renderings disagree on, but for those of tasks that are gone."""
    tasks = {place.task_id for place in after}
    places = dict.fromkeys((*after, *(place for place in before if place.task_id in tasks)))
    return [p for p in places if _shown(before.get(p, _EMPTY)) != _shown(after.get(p, _EMPTY))]


def changes(before: Sequence[Fields], after: Sequence[Fields]) -> Iterator[FieldChange]:
    """Compare two versions by one or two renderings of each. Two tell what varies by itself."""
    for place in differing(before[0], after[0]):
        olds, news = ([each.get(place, _EMPTY) for each in side] for side in (before, after))
        if not set(map(_shown, olds)).isdisjoint(map(_shown, news)):
            continue
        error, error_before = news[0].error, olds[0].error
        needs_real_values = news[0].needs_real_values or olds[0].needs_real_values
        as_templates = bool(error or error_before or needs_real_values)
        old, new = (
            steady(*(_text(field, as_templates) for field in (side[0], side[-1])))
            for side in (olds, news)
        )
        if old != new or bool(error) != bool(error_before):
            lines = _diff_lines(old, new)
            left_out = max(0, len(lines) - MOST_LINES)
            shown = tuple(lines[:MOST_LINES])
            yield FieldChange(*place, shown, left_out, error, error_before, needs_real_values)


def steady(first: str, second: str) -> str:
    """Return a text with a mark in the place of the words that a second rendering has changed."""
    if first == second:
        return first
    words, others = _WORD.findall(first), _WORD.findall(second)
    if len(words) == len(others):
        parts = [
            word if word == other else VARIES for word, other in zip(words, others, strict=True)
        ]
    elif max(len(words), len(others)) > _MOST_WORDS_MATCHED:
        parts = [VARIES]
    else:
        steps = difflib.SequenceMatcher(None, words, others, autojunk=False).get_opcodes()
        parts = ["".join(words[a:b]) if tag == "equal" else VARIES for tag, a, b, _, _ in steps]
    return _RUN_OF_VARIES.sub(VARIES, "".join(parts))


def _shown(field: Field) -> tuple[str, bool]:
    return field.text, field.error is None


def _text(field: Field, as_template: bool) -> str:
    return field.template if as_template and field.template is not None else field.text


def _diff_lines(old: str, new: str) -> list[str]:
    found = list(diff(lines_of(old), lines_of(new)))
    removed, added = ([e.text for e in found if e.kind == kind] for kind in ("removed", "added"))
    # A long line is cut around the place where it differs from its counterpart.
    starts: dict[str, int] = {}
    for pair in zip(removed, added, strict=False):
        if max(map(len, pair)) > _LONGEST_LINE:
            unequal = (at for at, (a, b) in enumerate(zip(*pair, strict=False)) if a != b)
            start = next(unequal, min(map(len, pair))) - _AHEAD_OF_A_CHANGE
            starts |= dict.fromkeys(pair, max(0, start))

    def cut(text: str) -> str:
        start = starts.get(text, 0)
        return shortened("…" * bool(start) + text[start:], _LONGEST_LINE)

    return ["…" if line.kind == "gap" else _SIGNS[line.kind] + cut(line.text) for line in found]
