"""Secrets that stand inside a longer text: in a URL, or in a driver's connection string."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

MASK = "***"

# In each, the secret is the last group that matched. Lengths are bounded, to keep a search linear.
_PATTERNS = (
    # user:password@, where the password may hold an @ or a / that nobody escaped
    re.compile(r"(?:^|://)[^/\s:]{0,200}:(?:([^/\s]{1,2000})@|(?!//|\d+[/?#,])([^\s@]{1,2000})@)"),
    # a token in the user's place
    re.compile(r"https?://([^/\s:@]{16,2000})@"),
    # ?token=…, ;PWD={…}, password='…'
    re.compile(
        r"(?:password|passwd|\bpwd|secret|token|(?:api|access|account|secret)[_-]?key|\bsig|signature)="
        r"""(?:\{([^}]{1,2000})\}|'([^']{1,2000})'|"([^"]{1,2000})"|([^&;\s"']{1,2000}))""",
        re.IGNORECASE,
    ),
)


def find(text: str) -> Iterator[str]:
    """Each as it is written there, and percent-decoded."""
    for pattern in _PATTERNS:
        for found in pattern.finditer(text):
            secret = found[found.lastindex or 0]
            yield from (secret, unquote(secret))


def hide(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(_without_secret, text)
    return text


def _without_secret(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
