"""Hiding secrets in what a task prints, also when one is split between two writes."""

import json
import re
from collections.abc import Iterable

from orchestrator.core.connections.embedded_secrets import spellings_in_urls

MASK = b"***"
_SHORTEST = 3
_SHORTEST_LINE = 16
_ELLIPSIS = re.compile(r"(…|\.\.\.)".encode())


class Masker:
    """Replaces the secrets that it has been given, in each usual spelling, by `***`."""

    def __init__(self) -> None:
        self._secrets: set[bytes] = set()
        self._pattern: re.Pattern[bytes] | None = None
        self._held = b""

    def add(self, secrets: Iterable[str]) -> None:
        for secret in (form for whole in secrets for form in _forms(whole)):
            raw = secret.encode(errors="backslashreplace")
            spellings = (
                repr(secret)[1:-1],
                repr(raw)[2:-1],
                json.dumps(secret)[1:-1],
                json.dumps(json.dumps(secret)[1:-1])[1:-1],
                *spellings_in_urls(raw),
            )
            self._secrets.update([raw], (spelling.encode() for spelling in spellings))
            self._pattern = None

    def replace(self, text: str) -> str:
        """Mask whole secrets only."""
        if not self._secrets:
            return text
        hidden = self._compiled().sub(MASK, text.encode(errors="backslashreplace"))
        return hidden.decode(errors="replace")

    def found_in(self, value: object) -> list[str]:
        """List the secrets in a value of JSON's types."""
        return self.found_in_json(json.dumps(value))

    def found_in_json(self, document: str) -> list[str]:
        """List the secrets in an ASCII JSON text, as its strings spell them."""
        spellings = (secret.decode(errors="replace") for secret in self._secrets)
        return [secret for secret in spellings if is_in_json(secret, document)]

    def hide(self, text: str) -> str:
        """Mask whole secrets, and the parts of one that are left where the text was shortened."""
        if not self._secrets:
            return text
        hidden = self._compiled().sub(MASK, text.encode(errors="backslashreplace"))
        pieces = _ELLIPSIS.split(hidden)
        for at in range(1, len(pieces), 2):
            pieces[at - 1] = _without_open_end(pieces[at - 1], self._secrets)
            backwards = (secret[::-1] for secret in self._secrets)
            pieces[at + 1] = _without_open_end(pieces[at + 1][::-1], backwards)[::-1]
        return b"".join(pieces).decode(errors="replace")

    def feed(self, data: bytes) -> bytes:
        """Mask the next piece of a stream. An end that may begin a secret is held back."""
        if not self._secrets:
            return data
        data = self._held + data
        keep_from = min(_open_end(data, secret) for secret in self._secrets)
        shown, position = [], 0
        for found in self._compiled().finditer(data):
            if found.start() >= keep_from:
                break
            shown += [data[position : found.start()], MASK]
            position = found.end()
        keep_from = max(keep_from, position)
        self._held = data[keep_from:]
        return b"".join([*shown, data[position:keep_from]])

    def rest(self) -> bytes:
        """Return what was held back, at the end of the stream."""
        held, self._held = self._held, b""
        return self._compiled().sub(MASK, held) if held else b""

    def _compiled(self) -> re.Pattern[bytes]:
        if self._pattern is None:
            longest_first = sorted(self._secrets, key=len, reverse=True)
            self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))
        return self._pattern


def is_in_json(secret: str, document: str) -> bool:
    return json.dumps(secret)[1:-1] in document


def _forms(secret: str) -> set[str]:
    """Return the secret as it is, and as a shell, `strip` or a one-line message leave it."""
    if len(secret.strip()) < _SHORTEST:
        return set()
    lines = (line.strip() for line in secret.splitlines())
    long_lines = (line for line in lines if len(line) >= _SHORTEST_LINE)
    return {secret, secret.strip(), " ".join(secret.split()), *long_lines}


def _without_open_end(data: bytes, secrets: Iterable[bytes]) -> bytes:
    start = min(_open_end(data, secret) for secret in secrets)
    return data[:start] + MASK if len(data) - start >= _SHORTEST else data


def _open_end(data: bytes, secret: bytes) -> int:
    """Where the longest end of `data` that is a proper prefix of `secret` starts."""
    start = max(0, len(data) - len(secret) + 1)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)
