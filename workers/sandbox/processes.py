"""A worker's end of a fork server, and of the processes that it forks."""

import math
import os
import select
import signal
import socket
import threading
import time
import weakref
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import msgspec

from orchestrator.bundle.layout import Folders
from orchestrator.process import sandbox_protocol
from orchestrator.process.channel import MessageReader
from workers.sandbox.preloads import Preload

_SEND_SECONDS = 60.0
_EXIT_SECONDS = 5.0
_USES_BEFORE_BATCHES = 30
# A server and its spare fork take 12 MB, too much for a file that is seldom run and saves little.
_LEAST_SAVED_SECONDS, _USES_FOR_ANY_SAVING = 0.01, 30
_BUSY_SECONDS = 0.05  # between two forks
# A forked server may idle for this many times as long as it took to start, and at least so long.
_IDLE_FACTOR, _LEAST_IDLE_SECONDS = 100, 5.0
# A server that is killed at each start, as for its memory, is not tried again for each attempt.
_PAUSE_SECONDS = 60.0
_ENDS_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, sandbox_protocol.NOT_STARTED)
# Under a minute, with time left for the attempt to start.
_FRESH_SECONDS = 45.0
# In every time zone, a day begins on a quarter of an hour.
_QUARTER_HOUR = 900


class Timestamp(NamedTuple):
    """A time by two clocks, as one can be set and the other stops while the machine sleeps."""

    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> "Timestamp":
        return cls(time.monotonic(), time.time())

    def is_recent(self) -> bool:
        """Whether it is less than a minute ago, and on the same day everywhere."""
        now = Timestamp.now()
        return (
            max(now.monotonic - self.monotonic, abs(now.wall - self.wall)) < _FRESH_SECONDS
            and now.wall // _QUARTER_HOUR == self.wall // _QUARTER_HOUR
            and date.fromtimestamp(now.wall) == date.fromtimestamp(self.wall)
        )


class UserProcess:
    """The worker's end of one process of user code: its channel, its output and its status."""

    def __init__(self, origin: "UserProcess | None", theirs: list[int]) -> None:
        """`origin` is its fork server's process, if that is a fork. Its own ends go in `theirs`."""
        self.origin = origin
        self.channel, their_channel = socket.socketpair()
        self.status, their_status = socket.socketpair()
        self.log, their_log = os.pipe()
        theirs += (their_channel.detach(), their_log, their_status.detach())
        self.channel.settimeout(_SEND_SECONDS)
        self._closing = threading.Lock()

    def order(self, order: bytes) -> None:
        """Tell its fork server to stop it, or to let it go. Safe from any thread, at any time."""
        with self._closing, suppress(OSError):
            self.status.send(order)

    def has_ended(self, wait: float = 0) -> bool:
        """Whether it is dead, with all its descendants."""
        watch = select.poll()
        with self._closing:
            if self.status.fileno() < 0:
                return True
            watch.register(self.status, select.POLLIN)
        return bool(watch.poll(wait * 1000))

    def was_seen_dead(self, wait: float) -> bool:
        """Whether its fork server has cleared up after it, which one that died too could not."""
        with suppress(OSError):
            return self.has_ended(wait) and bool(self.status.recv(1, socket.MSG_PEEK))
        return False

    def was_cut_short(self) -> bool:
        """Whether a process that is ending was killed or never forked, and so did not give up."""
        if not self.has_ended(_EXIT_SECONDS):
            return False
        with suppress(OSError):
            if report := self.status.recv(sandbox_protocol.EXIT_REPORT.size, socket.MSG_PEEK):
                return sandbox_protocol.EXIT_REPORT.unpack(report)[0] in _ENDS_FROM_OUTSIDE
        return True  # along with its fork server

    def let_go(self) -> None:
        """Leave a fork server to exit by itself. While a fork refers to it, its end can be seen."""
        self.order(sandbox_protocol.LET_GO)
        weakref.finalize(self, self.status.close)
        self.channel.close()
        os.close(self.log)

    def close(self) -> None:
        with self._closing:
            self.status.close()
        self.channel.close()
        os.close(self.log)


@lru_cache(maxsize=1000)
def _top_level_names(root: str) -> frozenset[str]:
    names: list[str] = []
    for folder in Folders.of(root).search_path():
        with suppress(FileNotFoundError, NotADirectoryError):
            names += os.listdir(folder)  # noqa: PTH208
    return frozenset(name.partition(".")[0] for name in names)


class ForkServerHandle:
    """The worker's end of a fork server. Hold `lock` while you use it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.control: socket.socket | None = None
        self.process: UserProcess | None = None  # set if it is a fork of another server
        self.parent: ForkServerHandle | None = None  # that server
        self.stand_in: Preload | None = None  # its last parent, if that has libraries too
        self.start_seconds = 0.0
        self.read_at: Timestamp | None = None  # when it began to import what users' code wants
        self.uses = 0
        self.used_at = time.monotonic()
        self._missed: frozenset[str] = frozenset()
        self._import_seconds = math.inf
        self._taken_at = 0.0
        self._unusable_until = 0.0
        self._was_cut_short = False  # at its last start
        self._spares: list[UserProcess] = []

    def connect(self, control: socket.socket) -> bool:
        """Wait for a server that is starting, and return whether it has come up."""
        with suppress(EOFError):
            if control.recv(1) == sandbox_protocol.READY:
                self._missed, self._import_seconds = msgspec.json.decode(
                    MessageReader(control).wait(), type=tuple[frozenset[str], float]
                )
                self.control, self._was_cut_short = control, False
        return self.control is not None

    @property
    def is_unusable(self) -> bool:
        return time.monotonic() < self._unusable_until

    def note_failed_start(self) -> None:
        """Give up on one that hangs, crashes, starts threads or is impure, but not if killed."""
        if self.process and not self.process.was_cut_short():
            self._unusable_until = math.inf
        elif self._was_cut_short:
            self._unusable_until = time.monotonic() + _PAUSE_SECONDS
        self._was_cut_short = True

    def depend_on(self, parent: "ForkServerHandle", root: str) -> None:
        """Be unusable for as long as the server that this would be forked from is."""
        if parent.is_unusable or parent.can_serve(root):
            self._unusable_until = parent._unusable_until
        else:
            self._unusable_until = math.inf

    def can_serve(self, root: str) -> bool:
        """Not a bundle that has a module which its libraries have looked for, and done without."""
        if self.is_unusable:
            return False
        return not (root and self._missed) or self._missed.isdisjoint(_top_level_names(root))

    def note_use(self) -> None:
        self.used_at = time.monotonic()
        if parent := self.parent:
            parent.note_use()

    def is_dispensable(self) -> bool:
        """Whether its last start showed that forks of its stand-in can well import the rest."""
        saves_little = self._import_seconds < _LEAST_SAVED_SECONDS
        return bool(self.stand_in) and saves_little and self.uses <= _USES_FOR_ANY_SAVING

    def is_not_worth_keeping(self) -> bool:
        """Whether it has idled for so long that another start would cost next to nothing."""
        seconds = max(_LEAST_IDLE_SECONDS, _IDLE_FACTOR * self.start_seconds)
        return self.parent is not None and time.monotonic() - self.used_at > seconds

    def is_stale(self) -> bool:
        """Whether what a library or a file read as it loaded may be out of date."""
        return (read_at := self.read_at) is not None and not read_at.is_recent()

    def fork(self, order: bytes, count: int = 1) -> list[UserProcess]:
        """Have it fork processes. There are none if the server has died, or never started."""
        if self.control is None:
            return []
        made: list[UserProcess] = []
        theirs: list[int] = []
        try:
            made.extend(UserProcess(self.process, theirs) for _ in range(count))
            socket.send_fds(self.control, [order], theirs)
        except OSError as error:
            for process in made:
                process.close()
            if not isinstance(error, ConnectionError):
                raise
            self.close()
            return []
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        return made

    def take(self) -> UserProcess | None:
        """Return a process that was forked ahead of need, and see that another is."""
        while self._spares and self._spares[0].has_ended():
            self._spares.pop(0).close()
        before, self._taken_at = self._taken_at, time.monotonic()
        if len(self._spares) < 2:
            # Forks cost less in a batch, which is worth its memory while the server is much used.
            is_busy = self.uses > _USES_BEFORE_BATCHES and self._taken_at - before < _BUSY_SECONDS
            count = sandbox_protocol.MOST_FORKS if is_busy else 1
            try:
                forked = self.fork(sandbox_protocol.FORK, max(count, 2 - len(self._spares)))
            except OSError:  # too few descriptors for so many
                forked = [] if self._spares else self.fork(sandbox_protocol.FORK)
            self._spares += forked
        return self._spares.pop(0) if self._spares else None

    def close(self) -> None:
        """Let the server go. It exits when its last job has ended."""
        while self._spares:
            self._spares.pop().close()
        if self.process:
            self.process.let_go()
        if self.control:
            self.control.close()
        self.control = self.process = self.parent = self.read_at = None
