"""Keeping a service from holding many copies of large messages, such as those with XComs.

Encoding or decoding a message takes two copies for a moment. Threads take turns at that, which
costs no time, as it holds the interpreter's lock anyway.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

LARGE_BYTES = 1024 * 1024
COPYING = threading.Lock()  # nothing that may block is done under it
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def consume(decode: Callable[[Any], T], body: bytes | bytearray) -> T:
    """Decode a message. If that succeeds, a large one is emptied."""
    if len(body) <= LARGE_BYTES or isinstance(body, bytes):
        return decode(body)
    with COPYING:
        message = decode(body)
        body.clear()
    return message


def return_large_blocks() -> None:
    """Have glibc give large blocks back at once. It would keep up to 64 MB for each thread."""
    import ctypes

    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 2 * LARGE_BYTES)
        set_option(_M_TRIM_THRESHOLD, 4 * LARGE_BYTES)
