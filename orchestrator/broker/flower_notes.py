"""Notes of what Flower does for someone who has only its password, for the audit trail.

Flower has no token. It leaves a note in Redis and tells the server the key, so that a stranger
cannot write to the trail, and whoever can could have done the thing itself.
"""

import secrets
from contextlib import closing
from typing import NamedTuple

import msgspec
import redis

from orchestrator.broker import address
from orchestrator.core.errors import NotFound, Unreachable

_PREFIX = f"{address.PREFIX}flower-note:"
_KEPT_SECONDS = 60


class Note(NamedTuple):
    """Who has sent Flower which request."""

    user: str
    action: str


def leave(broker_url: str, note: Note) -> str:
    """Store a note, and return its key."""
    key = secrets.token_hex(16)
    try:
        with closing(address.connect(broker_url)) as client:
            client.set(_PREFIX + key, msgspec.json.encode(note), ex=_KEPT_SECONDS)
    except redis.RedisError as error:
        raise Unreachable(f"Redis did not take the note: {error}") from None
    return key


def take(broker_url: str, key: str) -> Note:
    """Return a note, once."""
    name = (_PREFIX + key).encode(errors="replace")
    try:
        with closing(address.connect(broker_url)) as client:
            text = client.get(name)
            is_first = client.delete(name)
    except redis.RedisError:
        raise Unreachable("Redis does not answer.") from None
    if not (text and is_first):
        raise NotFound("Flower has left no such note.")
    return msgspec.json.decode(text, type=Note)
