"""Sending a transaction's large values in pieces, ahead of the statement that needs them.

Postgres counts a transaction as idle until the whole of its next statement has arrived, so over a
slow link one large statement would look like a frozen process. Each piece is a sign of life. Pieces
wait in settings of the transaction, which need no right, no disk and no cleaning up.
"""

import base64
import time
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from psycopg2 import extensions

# What may travel as one message, before anything is known of the link.
MESSAGE_BYTES = 256 * 1024
_LONGEST_MESSAGE = 16 * MESSAGE_BYTES
_SMALL_VALUE = 1024
_BRISK_SECONDS = 0.4
_BINARY = type(extensions.Binary(b""))


def size_of(values: Iterable[Any]) -> int:
    """Count the characters and bytes in a statement's values."""
    size = 0
    for value in values:
        if isinstance(value, str):
            size += len(value)
        elif type(value) is _BINARY:
            size += len(value.adapted)
    return size


def send_ahead(cursor: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Send the large parameters, and return all with expressions in the place of those."""
    upload = _Upload(cursor)
    replaced = dict(parameters)
    for name, value in parameters.items():
        if size_of([value]) <= _SMALL_VALUE:
            continue
        if isinstance(value, str):
            replaced[name] = extensions.AsIs(upload.add(value))
        else:
            text = base64.b64encode(value.adapted).decode()
            replaced[name] = extensions.AsIs(f"decode({upload.add(text)}, 'base64')")
    upload.flush()
    return replaced


class _Upload:
    """Packs pieces into messages, which grow while the link is quick and shrink when it is not."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self._numbers = count()
        self._message = bytearray()
        self._limit = MESSAGE_BYTES

    def add(self, text: str) -> str:
        """Return an expression that gives `text` back once all has been flushed."""
        reads, start = [], 0
        while start < len(text):
            name, end = f"orchestrator.piece{next(self._numbers)}", start + self._limit
            store = "SELECT set_config(%s, %s, true) IS NULL;"
            self._message += self._cursor.mogrify(store, (name, text[start:end]))
            reads.append(f"current_setting('{name}')")
            start = end
            if len(self._message) >= self._limit:
                self.flush()
        return f"array_to_string(ARRAY[{', '.join(reads)}], '')"

    def flush(self) -> None:
        if not self._message:
            return
        began = time.monotonic()
        self._cursor.execute(bytes(self._message))
        self._message.clear()
        if time.monotonic() - began < _BRISK_SECONDS:
            self._limit = min(self._limit * 2, _LONGEST_MESSAGE)
        else:
            self._limit = max(self._limit // 2, MESSAGE_BYTES // 4)
