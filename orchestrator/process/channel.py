"""Sends messages over a stream socket, each as a length and then JSON."""

import socket
import struct
from typing import Any

import msgspec

from orchestrator.core import limits, struct_json
from orchestrator.core.errors import TooLarge
from orchestrator.process.large_messages import LARGE_BYTES

_HEADER = struct.Struct("!I")
_CHUNK = 64 * 1024

# An empty message, and the last: only an exit follows, and nothing is left behind.
GOODBYE = _HEADER.pack(0)


def as_json(message: Any) -> bytes:
    """Encode a message, escaping any text that is not valid Unicode."""
    try:
        return struct_json.encode(message)
    except UnicodeEncodeError:  # a lone surrogate in users' text
        return struct_json.encode(_well_formed(msgspec.to_builtins(message)))


def _well_formed(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    return [_well_formed(item) for item in value] if isinstance(value, list | tuple) else value


def frame(message: Any) -> bytes:
    """Return the bytes to send for one message."""
    body = as_json(message)
    _check_size(len(body))
    return _HEADER.pack(len(body)) + body


def frame_around(message: Any, value: msgspec.Raw) -> list[bytes | memoryview]:
    """As `frame`, in pieces, with no copy of `value`. `message` ends with a null in its place."""
    start = as_json(message).removesuffix(b"null}")
    _check_size(size := len(start) + len(value) + 1)
    pieces: list[bytes | memoryview] = [_HEADER.pack(size) + start, memoryview(value), b"}"]
    return pieces if size > LARGE_BYTES else [b"".join(pieces)]


def _check_size(size: int) -> None:
    if size > limits.MESSAGE_BYTES:
        limit = limits.MESSAGE_BYTES // limits.MB
        raise TooLarge(f"{size // limits.MB} MB cannot pass at once; the limit is {limit} MB.")


class MessageReader:
    """Collects what a socket delivers, and gives it out a whole message at a time."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._buffer = bytearray()

    def fill(self) -> bool:
        """Read from the socket once. Return False if the other end has closed."""
        try:
            data = self._connection.recv(_CHUNK)
        except ConnectionError:
            return False
        self._buffer += data
        return bool(data)

    def take(self) -> bytes | bytearray | None:
        """Return the next message, or None if it has not all been read. A large one is no copy."""
        if len(self._buffer) < _HEADER.size:
            return None
        (size,) = _HEADER.unpack_from(self._buffer)
        _check_size(size)
        end = _HEADER.size + size
        if len(self._buffer) < end:
            return None
        if size > LARGE_BYTES:
            large, self._buffer = self._buffer, self._buffer[end:]
            del large[end:], large[: _HEADER.size]
            return large
        body = bytes(self._buffer[_HEADER.size : end])
        del self._buffer[:end]
        return body

    def wait(self) -> bytes:
        """Return the next message, reading until it is whole."""
        while (body := self.take()) is None:
            if not self.fill():
                raise EOFError("The other process has gone.")
        return bytes(body)
