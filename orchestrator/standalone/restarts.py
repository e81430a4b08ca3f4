"""Keeps one service running."""

import signal
import time
from collections.abc import Callable

from orchestrator.standalone.child_process import ChildProcess

Report = Callable[[str], None]

_PAUSES = (0.0, 1.0, 2.0, 4.0)
# A service that ran this long had started well, so its death begins a new series of pauses.
_SETTLED_SECONDS = 30


class RestartingService:
    """Restarts its child after ever longer pauses, and gives up if it keeps dying."""

    def __init__(
        self, launch: Callable[[], ChildProcess], report: Report, *, can_drain: bool = False
    ) -> None:
        """If it `can_drain`, the exit code 0 means that someone asked it to go, and is no death."""
        self._can_drain = can_drain
        self._launch = launch
        self._report = report
        self._pauses = iter(_PAUSES)
        self._start()

    def poll(self, now: float) -> None:
        """Notice if the child has died, and start it again once its pause is over."""
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._start()
        elif (code := self.child.exit_code) == 0 and self._can_drain:
            self._report(f"{self.child.name} has drained; starting a new one.")
            self._start()
        elif code is not None:
            self._plan_restart(code, now)

    def restart(self) -> None:
        self.child.stop(hurry=lambda: True)
        self._start()

    def _start(self) -> None:
        self.child = self._launch()
        self._started_at = time.monotonic()
        self._restart_at: float | None = None

    def _plan_restart(self, code: int, now: float) -> None:
        if now - self._started_at >= _SETTLED_SECONDS:
            self._pauses = iter(_PAUSES)
        pause = next(self._pauses, None)
        if pause is None:
            raise self.child.failure("keeps stopping")
        self._restart_at = now + pause
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        self._report(f"{self.child.name} stopped ({cause}); restarting it. See {self.child.log}")
