"""Adding up what one process of user code uses, with all its descendants."""

import threading
import time
from collections.abc import Callable, Sequence

from orchestrator.process import usage
from orchestrator.process.usage import Reading
from orchestrator.protocol.notices import Usage

# Dividing shared pages takes no more than this part of the time, unless a decision depends on it.
_DIVIDING_SHARE = 0.02


class UsageMeter:
    """Combines samples of a tree of processes with the kernel's own accounts of them.

    Samples find what several processes hold at once. The accounts find peaks between samples, and
    are all there is for a job that ends quickly.
    """

    def __init__(self) -> None:
        self.pid: int | None = None
        self.inherited = 0  # from the fork server
        self.held = 0  # at the last sample
        self._lock = threading.Lock()
        self._accounted = self._sampled = usage.NOTHING
        self._most_mapped = 0
        self._known: set[int] = set()
        # When shared pages were last divided: the result, and the plain sum at that time.
        self._divided = self._undivided = 0
        self._divide_at = 0.0

    def account(self, used: Usage) -> None:
        with self._lock:
            self._accounted = usage.larger(self._accounted, used)

    def total(self) -> Usage | None:
        """What it has used so far. None if no process has started."""
        if self.pid is None:
            return None
        peak = self._accounted.peak_memory_bytes - self._most_mapped
        peak = max(peak, self._sampled.peak_memory_bytes, self.inherited)
        seconds = max(self._accounted.cpu_seconds, self._sampled.cpu_seconds)
        return Usage(peak, round(seconds, 6))

    def sample(self, matters_above: float) -> None:
        """Update `held`. It may be out of date, but not if it could be above `matters_above`."""
        if self.pid is None or not (readings := usage.read_tree(self.pid)):
            return
        self.held = self._held_by(readings, matters_above)
        self._known = {each.pid for each in readings}
        self._most_mapped = max(self._most_mapped, *(each.mapped for each in readings))
        now = Usage(self.held, sum(each.cpu_seconds for each in readings))
        self._sampled = usage.larger(self._sampled, now)

    def _held_by(self, readings: Sequence[Reading], matters_above: float) -> int:
        counted = without_borrowers(readings, self._known)
        undivided = sum(each.held for each in counted)
        if not shares_pages(counted):
            self._divided = self._undivided = undivided
            return undivided
        at_most = self._divided + max(0, undivided - self._undivided)
        if at_most > matters_above or time.monotonic() >= self._divide_at:
            began = time.thread_time()
            self._divided, self._undivided = divided(counted, usage.share_of), undivided
            if self._divided > matters_above:
                # A fork that exits meanwhile leaves its share to those that are read after it.
                self._divided = min(self._divided, divided(counted, usage.share_of))
            self._divide_at = time.monotonic() + (time.thread_time() - began) / _DIVIDING_SHARE
        return max(min(self._divided, undivided), *(each.held for each in counted))


def without_borrowers(readings: Sequence[Reading], known: set[int]) -> list[Reading]:
    """Leave out the forks that may be about to start a program.

    Until then a child of `vfork` shows all its parent's memory as its own. `known` are the
    processes of the sample before.
    """
    sizes = {each.pid: (each.held, each.mapped) for each in readings}
    return [
        each
        for each in readings
        if each is readings[0]
        or not each.is_fork
        or (each.pid in known and sizes[each.pid] != sizes.get(each.parent))
    ]


def shares_pages(readings: Sequence[Reading]) -> bool:
    has_forks = any(each.is_fork for each in readings[1:])
    return has_forks or sum(each.shared > 0 for each in readings) > 1


def divided(readings: Sequence[Reading], share_of: Callable[[Reading], int | None]) -> int:
    """Add up what processes hold, counting no page twice.

    Where a share is unknown, a fork counts for what it holds beyond its parent.
    """
    held = {each.pid: each.held for each in readings}
    total = 0
    for each in readings:
        if (share := share_of(each)) is None:
            share = max(0, each.held - (held.get(each.parent, 0) if each.is_fork else 0))
        total += share
    return total
