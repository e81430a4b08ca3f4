"""An attempt's output on its way to the database: masked, capped, and cut into chunks."""

from collections.abc import Callable
from itertools import islice

from orchestrator.core import limits
from orchestrator.protocol.cluster.attempts import LOG_CHUNK_BYTES, LogChunks
from orchestrator.supervision.log_masking import Masker

_CHUNKS_PER_REQUEST = 2  # which stays under the 1 MB that many proxies allow by default


class TaskLog:
    """Buffers output until it is stored. Past the cap it keeps the end, where the error is."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._fresh = bytearray()
        self._tail = bytearray()
        self._room = self._cap = limits.LOG_HEAD_BYTES
        self._dropped = 0
        # Once cut, a chunk never changes, so storing it twice is harmless.
        self._unstored: dict[int, bytes] = {}
        self._position = 0

    def raise_cap(self, cap: int) -> None:
        """Keep more of it, before anything is written."""
        self._room = self._cap = cap

    def write(self, data: bytes) -> None:
        self._keep(self._masker.feed(data))

    def note(self, text: str) -> None:
        """Add a line of our own."""
        self.write(f"--- {text} ---\n".encode(errors="backslashreplace"))

    def close(self) -> None:
        self._keep(self._masker.rest())
        if self._dropped:
            self._fresh += (
                f"--- {self._dropped:,} bytes were left out; the end follows ---\n".encode()
            )
        self._fresh += self._tail
        self._tail.clear()
        self._dropped = 0

    def unstored(self) -> LogChunks:
        """Return the chunks that were written since `mark_stored`."""
        for start in range(0, len(self._fresh), LOG_CHUNK_BYTES):
            self._unstored[self._position] = bytes(self._fresh[start : start + LOG_CHUNK_BYTES])
            self._position += 1
        self._fresh.clear()
        return self._unstored

    def store_surplus(self, store: Callable[[LogChunks], object]) -> None:
        """Store the oldest chunks, a few at a time, until the rest fits into one request."""
        while len(unstored := self.unstored()) > _CHUNKS_PER_REQUEST:
            store(oldest := dict(islice(unstored.items(), _CHUNKS_PER_REQUEST)))
            for position in oldest:
                del unstored[position]

    def mark_stored(self) -> None:
        self._unstored = {}

    def _keep(self, data: bytes) -> None:
        if self._room:
            head, data = data[: self._room], data[self._room :]
            self._fresh += head
            self._room -= len(head)
            if not self._room:
                cap = self._cap // limits.MB
                self._fresh += f"\n--- the log reached its limit of {cap} MB ---\n".encode()
            elif self._waiting_bytes() > limits.UNSTORED_LOG_BYTES:
                self._room = 0
                self._fresh += b"\n--- the log grew faster than it could be stored ---\n"
        self._tail += data
        if (excess := len(self._tail) - limits.LOG_TAIL_BYTES) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def _waiting_bytes(self) -> int:
        return len(self._fresh) + len(self._unstored) * LOG_CHUNK_BYTES
