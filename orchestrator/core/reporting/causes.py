"""Tells which failures have one cause: their messages differ only in ids, numbers and times."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import Protocol, TypeVar

_ANY = "\0"  # stands for what varies. No stored text holds it.
_OWN_NAME = "\1"

_ERROR_CLASS = re.compile(r"[A-Z][a-zA-Z]*[a-z]\w*(?:: |$)")
_OF_HTTP = re.compile("http|status|response|api|request|client|server", re.IGNORECASE)
_BAD_STATUS = "|".join(str(status.value) for status in HTTPStatus if status >= 400)
_COUNTED = r" (?!for |from |at |on |after |in |while |when )(?-i:[a-z])"  # as in "404 rows"
# Numbers that say which error it is, such as an exit code.
_CODE = re.compile(
    rf"(?:errno|sqlstate|signal|status|error(?!: \d+{_COUNTED})|err|exit|https?"
    r"|(?:exit|return|status|error|response|with|\()[ _]?code)"
    r"\W{1,4}?(-?\d{1,5}|\d\w{4})(?![\w-]|[.:,/]\d)"
    rf"|(?:returned|answered|responded|with|got|received|gave)\W{{1,2}}({_BAD_STATUS})"
    rf"(?![\w-]|[.:,/]\d|{_COUNTED})",
    re.IGNORECASE,
)
_LEADING_STATUS = re.compile(rf"\(?({_BAD_STATUS})(?![\w-]|[.:,/]\d)")
_NAMED_ID = re.compile(
    r"((?:request|trace|correlation|job|query|session|transaction|operation)[ _-]?id\W{1,4})[\w-]+",
    re.IGNORECASE,
)
_TEMPORARY_NAME = re.compile(r"tmp[a-z0-9_]{8}(?![a-z0-9_])")
_POD_NAME = re.compile(r"(\b[Pp]od [\w.-]+-)[a-z0-9]{8}(?![\w-])")
# The row that Postgres, MySQL or SQLAlchemy quotes beside the rule that it broke.
_ROW = re.compile(
    r"(Key \(.{1,200}?\)=|Failing row contains \(|Duplicate entry '|\[parameters: )"
    r".*?(?= already exists| is not present| is still referenced| for key |$)"
)
# When a whole host is down or turns us away, it does not matter what was asked of it.
_STATUS_OF_HOST = {"401", "429", "502", "503", "504"}
_NO_ANSWER = re.compile("Max retries exceeded with url|endpoint URL")
_URL_PATH = re.compile(r"""(with url: (?=/)|https?://[^\s/'"]+)[^\s'"]*""")
_KEPT_OF_CUT = 1_000
_WORD = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HEX = re.compile(r"(?:0x)?(?:(?=.*\d)[0-9a-f]{5,}|[a-f]{8,})", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_NUMBERED_NAME = re.compile(r"([a-z]{2,}|[A-Z][a-z]+)\d+")
_OF_CALENDAR = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:tember)?"
    "|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?|(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?"
    "|Sun)(?:day)?)"
)
_UNIT = (
    "(?:[mnµ]?s|(?:milli)?seconds?|secs?|min|minutes?|h|hours?|days?|bytes?|[kKMGT]?i?B|[AP]M|[ap]m"
    "|UTC|[A-Z]{2,3}T)"
)
_BEFORE_NUMBER = re.compile(
    rf"(?<![A-Za-z])(?:{_OF_CALENDAR},? +){{1,2}}(?={_ANY})|(?<![\w{_ANY}])-(?={_ANY})"
)
_AFTER_NUMBER = re.compile(rf"(?<={_ANY})(?:[ -]?(?:{_UNIT}|{_OF_CALENDAR})\b|( [a-z]+?)s\b)")
_SEVERAL = re.compile(rf"{_ANY}(?:[-+:.,/_ '\"]{{0,4}}{_ANY})+")


class Failure(Protocol):
    """What grouping needs to know of a failed task."""

    @property
    def dag_id(self) -> str: ...
    @property
    def run_id(self) -> str: ...
    @property
    def task_id(self) -> str: ...
    @property
    def reason(self) -> str: ...


F = TypeVar("F", bound=Failure)


def by_cause(failures: Iterable[F]) -> list[list[F]]:
    """Group failures, the largest group first. Each group keeps their order."""
    listed = list(failures)
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for position, failure in enumerate(listed):
        alike[pattern_of(failure.reason)].append(position)
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for positions in alike.values():
        groups[_shared_pattern([listed[position] for position in positions])] += positions
    ordered = sorted(map(sorted, groups.values()), key=lambda group: (-len(group), group[0]))
    return [[listed[position] for position in group] for group in ordered]


def fingerprint(group: Sequence[Failure]) -> str:
    """A short name for a group's cause."""
    return _digest(_shared_pattern(group))


def with_fingerprint(failures: Sequence[F], wanted: str) -> list[F]:
    """What is left of a group, and what has joined it, whichever of its failures are mended."""
    whole = next((group for group in by_cause(failures) if fingerprint(group) == wanted), None)
    return whole or [each for each in failures if _digest(pattern_of(each.reason)) == wanted]


def _digest(pattern: str) -> str:
    return hashlib.sha256(pattern.encode(errors="replace")).hexdigest()[:8]


def _shared_pattern(alike: Sequence[Failure]) -> str:
    """A name counts as an id only if each task gives its own. Else it may be that of a source."""
    nameless = map(_nameless_pattern, alike)
    first = next(nameless)
    return first if first and all(p == first for p in nameless) else pattern_of(alike[0].reason)


@lru_cache(maxsize=50_000)
def pattern_of(reason: str) -> str:
    """Take out of a message what differs from one occurrence of its error to the next."""
    kind = found[0] if (found := _ERROR_CLASS.match(reason)) else ""
    message = reason.removeprefix(kind)
    text = _UUID.sub(_ANY, message)
    codes = [code or status for code, status in _CODE.findall(text)]
    if (not kind or _OF_HTTP.search(kind)) and (status := _LEADING_STATUS.match(text)):
        codes.append(status[1])
    if _STATUS_OF_HOST.intersection(codes) or _NO_ANSWER.search(text):
        text = _URL_PATH.sub(r"\1", text)
    text = _TEMPORARY_NAME.sub(_ANY, text)
    for varying in (_NAMED_ID, _POD_NAME, _ROW):
        text = varying.sub(rf"\1{_ANY}", text)
    text = _WORD.sub(lambda word: _without_id(word[0]), text)
    text = _AFTER_NUMBER.sub(r"\1", _BEFORE_NUMBER.sub("", text))
    text = _SEVERAL.sub(_ANY, text)
    # Where a long message was cut depends on the length of its numbers.
    return " ".join([kind, text[:_KEPT_OF_CUT] if reason.endswith("…") else text, *codes])


@lru_cache(maxsize=10_000)
def _without_id(word: str) -> str:
    if word.isdigit() or _HEX.fullmatch(word):
        return _ANY
    if numbered := _NUMBERED_NAME.fullmatch(word):
        return numbered[1] + _ANY
    pieces = _PIECE.findall(word)
    letters_a_piece = len(word) / len(pieces)
    if word.isalpha():
        return _ANY if len(word) >= 10 and letters_a_piece < 2.5 else word
    has_words = len(pieces) > 2 and letters_a_piece >= 3 and not word.isupper()
    return re.sub(r"\d+", _ANY, word) if has_words and not word.islower() else _ANY


def _nameless_pattern(failure: Failure) -> str | None:
    """The pattern without the names of the failure's own run and DAG, if it has any."""
    reason = failure.reason
    if failure.run_id not in reason and failure.dag_id not in reason:
        return None
    # A plain word may stand there by chance, and a task is often named after what it reads.
    names = [name for name in (failure.run_id, failure.dag_id) if not name.isalpha()]
    if failure.dag_id in reason and failure.task_id in reason.replace(failure.dag_id, ""):
        names += [f"{failure.dag_id}.{failure.task_id}", failure.dag_id, failure.task_id]
    for name in sorted(names, key=len, reverse=True):
        reason = _without_name(reason, name)
    return pattern_of(reason) if _OWN_NAME in reason else None


def _without_name(text: str, name: str) -> str:
    first, *rest = text.split(name)
    for after in rest:
        is_part = re.search(r"[\w-]$", first[-1:]) or re.match(r"[\w-]|\.\w", after)
        first += (name if is_part else _OWN_NAME) + after
    return first
