"""Matches the patterns of .gitignore, each against one path and never against its parents.

That is how git walks a tree, and what lets `!*/` take back folders but not the files in them.
`pathspec` also matches a path by its parents, and so gets such allow-lists wrong.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_TOKEN = re.compile(r"\\.|\*+|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_NOTHING = "(?!)"


class Pattern(NamedTuple):
    """One line of a .gitignore."""

    folder: Path  # that it is relative to
    regex: re.Pattern[str]
    only_folders: bool
    takes_back: bool

    @classmethod
    def parse(cls, folder: Path, line: str) -> "Pattern":
        text = line.removeprefix("!").removesuffix("/")
        anywhere = "" if "/" in text else "(?:.*/)?"
        regex = re.compile(anywhere + "".join(_translate(text.removeprefix("/"))), re.DOTALL)
        return cls(folder, regex, line.endswith("/"), line.startswith("!"))

    def matches(self, path: Path) -> bool:
        inside = str(path).removeprefix(f"{str(self.folder).rstrip('/')}/")
        is_match = inside != str(path) and self.regex.fullmatch(inside)
        return bool(is_match) and (not self.only_folders or path.is_dir())


def patterns_in(folder: Path) -> list[Pattern]:
    """Return the patterns of the folder's own .gitignore."""
    file = folder / ".gitignore"
    if not file.is_file():
        return []
    lines = re.split(r"\r?\n", file.read_bytes().decode("utf-8-sig", errors="surrogateescape"))
    trimmed = (re.sub(r"(\\.)| +$", r"\1", line) for line in lines if not line.startswith("#"))
    return [Pattern.parse(folder, line) for line in trimmed if line]


def is_ignored(path: Path, patterns: Sequence[Pattern]) -> bool:
    """Whether the patterns ignore the path. The last one that matches decides."""
    return next((not each.takes_back for each in reversed(patterns) if each.matches(path)), False)


def _translate(text: str) -> Iterator[str]:
    """Yield the pieces of the regular expression for a pattern."""
    tokens = _TOKEN.findall(text)
    after_slash = True
    while tokens:
        token = tokens.pop(0)
        if token.startswith("**") and after_slash and tokens[:1] in ([], ["/"]):
            yield "(?:.*/)?" if tokens and tokens.pop(0) else ".*"
            continue
        after_slash = token == "/"
        if token[0] == "*":
            yield "[^/]*"
        elif token == "?":
            yield "[^/]"
        elif token in ("\\", "["):  # unfinished
            yield _NOTHING
        else:
            yield _bracket(token[1:-1]) if token[0] == "[" else re.escape(token[-1])


def _bracket(text: str) -> str:
    """Return the regular expression for what stands between [ and ]."""
    negated, members = text.startswith(("!", "^")), ""
    for name, first, last in _MEMBER.findall(text[negated:]):
        if name and name not in _CLASSES:
            return _NOTHING
        members += _CLASSES.get(name) or re.escape(first)
        members += f"-{re.escape(last)}" if last > first else ""
    return f"(?!/)[{'^' * negated}{members}]" if members else _NOTHING
