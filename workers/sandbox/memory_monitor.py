"""The thread that samples user code, and kills what passes its limit or would exhaust the worker.

It first looks at a job that has run for a moment, so quick ones cost it nothing. It sleeps for good
while no job runs.
"""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.core.limits import MB
from orchestrator.core.spec.sizes import format_size
from workers.sandbox import memory_policy
from workers.sandbox.headroom import Headroom, Room
from workers.sandbox.memory_policy import LONGEST_PAUSE, Limit
from workers.sandbox.usage_meter import UsageMeter

log = logging.getLogger(__name__)

_FIRST_LOOK_SECONDS = 0.04
# Each job is looked at less often if that would take more than this part of a core.
_CPU_SHARE = 0.1
# In a shortage, what a job holds is known to within this.
_PRECISION = 16 * MB
_WARNING_SECONDS = 300.0


@dataclass(eq=False, slots=True)
class Watched:
    """One job, and the means to kill it."""

    meter: UsageMeter
    kill: Callable[[str], None]
    has_ended: Callable[[], bool]
    limit: Limit | None = None
    due: float = 0
    is_killed: bool = False
    size_at_shortage: int | None = None  # when the present shortage, if any, was first seen

    @property
    def own_size(self) -> int:
        """What its end would free."""
        return max(0, self.meter.held - self.meter.inherited)

    def growth_in_shortage(self) -> int:
        if self.size_at_shortage is None:
            self.size_at_shortage = self.own_size
        return max(0, self.own_size - self.size_at_shortage)


class MemoryMonitor:
    """Watches all the jobs of one worker."""

    def __init__(self, reserve: int | None = None, headroom: Headroom | None = None) -> None:
        """`reserve` is the memory to keep free: None for the default, and 0 for none."""
        # macOS compresses and adds swap as it needs, so little free memory is no danger there.
        self._reserve = 0 if reserve is None and sys.platform != "linux" else reserve
        self._headroom = headroom or Headroom()
        self._changed = threading.Condition(threading.Lock())
        self._watched: set[Watched] = set()
        self._thread: threading.Thread | None = None
        self._is_idle = self._closed = False
        self._rooms_due = self._quiet_until = 0.0
        self._sample_seconds = 0.0  # of CPU time, on average

    def add(self, job: Watched) -> None:
        job.due = time.monotonic() + _FIRST_LOOK_SECONDS
        with self._changed:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="memory", daemon=True)
                thread.start()
                self._thread = thread
            self._watched.add(job)
            if self._is_idle:
                self._changed.notify()

    def remove(self, job: Watched) -> None:
        with self._changed:
            self._watched.discard(job)

    def set_limit(self, job: Watched, limit: Limit | None) -> None:
        job.limit, job.due = limit, min(job.due, time.monotonic() + _FIRST_LOOK_SECONDS)

    def close(self) -> None:
        self._closed = True  # without the lock, as a signal's handler calls this
        if self._changed.acquire(timeout=1):
            self._changed.notify()
            self._changed.release()

    def _serve(self) -> None:
        while jobs := self._wait_for_jobs():
            try:
                pause = self.step(jobs)
            except Exception:
                self._warn("The use of memory cannot be watched.", exc_info=True)
                pause = LONGEST_PAUSE
            del jobs  # or a job that has ended would be kept for as long as the worker is idle
            time.sleep(pause)

    def _wait_for_jobs(self) -> list[Watched]:
        with self._changed:
            self._is_idle = True
            self._changed.wait_for(lambda: self._watched or self._closed)
            self._is_idle = False
            return [] if self._closed else list(self._watched)

    def step(self, jobs: Sequence[Watched]) -> float:
        """Do what is due, and return the seconds until more is."""
        now = time.monotonic()
        for job in jobs:
            if job.due <= now:
                self._sample(job, len(jobs))
        due = min(job.due for job in jobs)
        if self._reserve != 0 and any(job.meter.held for job in jobs):
            if self._rooms_due <= now:
                self._rooms_due = self._relieve_shortage(jobs) + time.monotonic()
            due = min(due, self._rooms_due)
        # No longer than this, so that a new job need not wake us.
        return min(max(due - time.monotonic(), 0.002), _FIRST_LOOK_SECONDS)

    def _sample(self, job: Watched, count: int, matters_above: float = math.inf) -> None:
        if job.is_killed:
            job.due = math.inf
            return
        limit, began = job.limit, time.thread_time()
        most = limit.size if limit else math.inf
        job.meter.sample(min(most, matters_above))
        self._sample_seconds += (time.thread_time() - began - self._sample_seconds) / 16
        pause = memory_policy.pause_for(most - job.meter.held if job.meter.pid else 0)
        if job.limit is not limit:
            pause = 0
        job.due = time.monotonic() + max(pause, self._sample_seconds * count / _CPU_SHARE)
        if limit and job.meter.held > limit.size:
            self._kill(job, memory_policy.over_limit(job.meter.held, limit))

    def _relieve_shortage(self, jobs: Sequence[Watched]) -> float:
        """Kill the largest job if memory is short and that helps. Return when to look again."""
        room, reserve = self._tightest(jobs)
        if room.free >= reserve:
            for job in jobs:
                job.size_at_shortage = None
            return memory_policy.pause_for(room.free - reserve)
        began = time.thread_time()
        for job in jobs:
            self._sample(job, len(jobs), job.meter.held + _PRECISION)
        room, reserve = self._tightest(jobs)  # a job may have ended meanwhile
        alive = [job for job in jobs if not (job.is_killed or job.has_ended())]
        index = memory_policy.choose_victim([job.own_size for job in alive], room.free, reserve)
        growth = sum(job.growth_in_shortage() for job in alive)
        if index is not None and not memory_policy.can_wait(room, reserve, growth):
            self._kill(alive[index], memory_policy.ran_short(alive[index].meter.held, room))
            return memory_policy.SHORTEST_PAUSE
        if room.free < reserve and index is None:
            self._warn(
                f"The {room.name} has only {format_size(room.free)} of memory left. "
                "Tasks hold too little of it for stopping one to help."
            )
        return max(memory_policy.SHORTEST_PAUSE, (time.thread_time() - began) / _CPU_SHARE)

    def _tightest(self, jobs: Sequence[Watched]) -> tuple[Room, int]:
        """The room that is nearest to its reserve, and that reserve.

        What a killed job still holds counts as free, or a second would be killed for it.
        """
        dying = sum(job.own_size for job in jobs if job.is_killed and not job.has_ended())
        pairs = [
            (room._replace(free=room.free + dying), self._reserve_of(room))
            for room in self._headroom.rooms()
        ]
        return min(pairs, key=lambda pair: pair[0].free - pair[1])

    def _reserve_of(self, room: Room) -> int:
        return self._reserve or memory_policy.default_reserve(room.size)

    def _kill(self, job: Watched, reason: str) -> None:
        job.is_killed = True
        job.kill(reason)

    def _warn(self, message: str, *, exc_info: bool = False) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _WARNING_SECONDS
            log.warning("%s", message, exc_info=exc_info)
