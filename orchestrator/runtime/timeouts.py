"""Interrupting user code that runs for too long."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

from orchestrator.authoring.exceptions import AirflowTaskTimeout

_LONGEST = 1e8  # seconds; the system's timer takes little more
_lifted = threading.Event()


def lift() -> None:
    """Call off the alarm that is set, and all later ones."""
    _lifted.set()
    signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def alarm(seconds: float | None, error: Callable[[], BaseException]) -> Iterator[None]:
    """Raise the error in the block when the time is up. Only the main thread can have one."""
    is_main = threading.current_thread() is threading.main_thread()
    if seconds is None or not is_main or _lifted.is_set():
        yield
        return

    def interrupt(*_: object) -> NoReturn:
        raise error()

    handler = signal.signal(signal.SIGALRM, interrupt)
    outer = signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-6), _LONGEST))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if outer[0] and not _lifted.is_set():
            signal.setitimer(signal.ITIMER_REAL, *outer)


def timeout(seconds: float = 1, error_message: str = "Timeout") -> AbstractContextManager[None]:
    """Airflow's `timeout` block, which raises AirflowTaskTimeout when the time is up."""
    return alarm(seconds, lambda: AirflowTaskTimeout(error_message))
