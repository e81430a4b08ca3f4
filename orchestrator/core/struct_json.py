"""Our records as JSON and back, also in a user's test that has frozen the clock.

freezegun puts a subclass in the place of `datetime`. It turns up in values, and for good in any
annotation that is first read meanwhile. msgspec by itself refuses both.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def _write_datetime(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")


def _read_datetime(subclass: type, value: object) -> object:
    return msgspec.convert(value, subclass.__base__)


encode = msgspec.json.Encoder(enc_hook=_write_datetime).encode


def decode(text: str | bytes | msgspec.Raw, kind: type[T]) -> T:
    return msgspec.json.decode(text, type=kind, dec_hook=_read_datetime)


def decoder(kind: Any) -> Callable[[str | bytes], Any]:
    """Make a function that decodes one type, which may be a union."""
    return msgspec.json.Decoder(kind, dec_hook=_read_datetime).decode
