"""Finds and hides secrets inside a longer text, such as a URL or a driver's connection string."""

import re
from collections.abc import Iterator
from functools import partial
from operator import add
from urllib.parse import quote, quote_plus, unquote

from orchestrator.core.errors import BadInput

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
    """Yield each secret in the text, both as it is written there and percent-decoded."""
    for pattern in _PATTERNS:
        for found in pattern.finditer(text):
            secret = found[found.lastindex or 0]
            yield from (secret, unquote(secret))


def hide(text: str, unless: re.Pattern[str] | None = None) -> str:
    """Return the text with a mask in place of each secret, `unless` it starts like that."""
    for pattern in _PATTERNS:
        text = pattern.sub(partial(_without_secret, unless), text)
    return text


def restore(edited: str, original: str) -> str:
    """Put the secrets of `original` back, after someone has edited what `hide` made of it."""
    hidden = hide(original)
    if MASK not in edited or hidden == original:
        return edited
    secrets = re.fullmatch("(.*?)".join(map(re.escape, hidden.split(MASK))), original, re.DOTALL)
    first, *rest = edited.split(MASK)
    if secrets is None or len(rest) != len(secrets.groups()):
        raise BadInput(f"It is unclear which secret each {MASK} stands for. Write them out.")
    return first + "".join(map(add, secrets.groups(), rest))


def _without_secret(unless: re.Pattern[str] | None, found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    if unless and unless.match(found.string, start):
        return found[0]
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


def spellings_in_urls(secret: bytes) -> set[str]:
    """How libraries escape a secret in a URL. SQLAlchemy leaves a space and a plus as they are."""
    return {quote_plus(secret), *(quote(secret, safe) for safe in ("", "/", " +"))}
